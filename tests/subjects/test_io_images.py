"""Image files, with OpenCV, Pillow and tifffile as independent readers and writers."""

import io
import struct
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from arrayfire_cases import DATA, needs_data
from PIL import Image, ImageOps
from support import pending, same, strided

import fuseray as fr


def picture(channels=0, dtype="u1"):
    shape = (9, 14, channels) if channels else (9, 14)
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def swap_red_and_blue(pixels):
    return pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def saved(image, format, **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def tiff(pixels, **options):
    tifffile.imwrite(buffer := io.BytesIO(), pixels, **options)
    return buffer.getvalue()


LOSSLESS = [
    (kind, n, dtype) for kind in ("png", "tif") for n in (0, 3, 4) for dtype in ("u1", "u2")
]
LOSSLESS += [("bmp", 0, "u1"), ("bmp", 3, "u1")]


@pytest.mark.parametrize(("kind", "channels", "dtype"), LOSSLESS)
def test_files_of_opencv_are_read_exactly(kind, channels, dtype):
    pixels = picture(channels, dtype)
    same(fr.io.imread(cv2.imencode("." + kind, swap_red_and_blue(pixels))[1].tobytes()), pixels)


@pytest.mark.parametrize(("kind", "channels", "dtype"), LOSSLESS)
def test_written_files_are_exact(kind, channels, dtype):
    pixels = picture(channels, dtype)
    data = fr.io.imwrite(None, pixels, format=kind)
    if kind == "tif":
        found = tifffile.imread(io.BytesIO(data))
    else:
        found = swap_red_and_blue(cv2.imdecode(np.frombuffer(data, "u1"), cv2.IMREAD_UNCHANGED))
    np.testing.assert_array_equal(found, pixels, strict=True)
    same(fr.io.imread(data), pixels)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_grey_with_alpha(dtype):
    pixels = picture(2, dtype)
    data = fr.io.imwrite(None, pixels, format="png")
    found = cv2.imdecode(np.frombuffer(data, "u1"), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(found, pixels[..., [0, 0, 0, 1]])
    same(fr.io.imread(data), pixels)
    same(fr.io.imread(data, mode="rgba"), found)
    same(fr.io.imread(data, mode="gray"), pixels[..., 0])


@pytest.mark.parametrize(
    "options",
    [
        {"byteorder": ">"},
        {"compression": "zlib"},
        {"tile": (16, 16)},
        {"byteorder": ">", "compression": "zlib"},
        {"rowsperstrip": 2},
        {"compression": "lzma"},
        {"byteorder": ">", "compression": "lzma"},
    ],
)
@pytest.mark.parametrize("channels", [0, 3])
def test_layouts_of_deep_tiff(options, channels):
    pixels = picture(channels, "u2")
    same(fr.io.imread(tiff(pixels, **options)), pixels)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "u4", "f4", "f8"])
@pytest.mark.parametrize(
    ("channels", "kind"), [(2, "minisblack"), (3, "rgb"), (4, "rgb"), (7, "minisblack")]
)
def test_a_tiff_of_measurements_keeps_its_dtype_and_every_channel(dtype, channels, kind):
    pixels = (picture(channels) / 3).astype(dtype)
    options = {"photometric": kind, "extrasamples": [0] * (channels - (3 if kind == "rgb" else 1))}
    same(fr.io.imread(tiff(pixels, planarconfig="contig", byteorder=">", **options)), pixels)
    planes = tiff(pixels.transpose(2, 0, 1), planarconfig="separate", compression="zlib", **options)
    same(fr.io.imread(planes), pixels)
    if channels <= 4:
        same(fr.io.imread(fr.io.imwrite(None, pixels, format="tiff")), pixels)


def test_modes_of_a_tiff_of_measurements():
    pixels = picture(6) / 255
    data = tiff(pixels, photometric="rgb", planarconfig="contig")
    same(fr.io.imread(data, mode="gray"), pixels[..., :3] @ [0.299, 0.587, 0.114], atol=1e-15)
    same(fr.io.imread(data, mode="rgba"), np.dstack([pixels[..., :3], np.ones((9, 14))]))
    with pytest.raises(ValueError, match="14 x 9 x 6 is over 4 times max_pixels"):
        fr.io.imread(data, max_pixels=9 * 14)


# LZMA takes the same way through Pillow as LZW, which tifffile cannot write by itself.
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_other_compression_loses_no_channel_or_bit_silently(dtype):
    pixels = picture(4, dtype)
    data = tiff(pixels, photometric="rgb", extrasamples=[0], compression="lzma")
    with pytest.raises(ValueError, match="its 4 channels"):
        fr.io.imread(data)
    same(fr.io.imread(data, mode="rgb"), pixels[..., :3])
    options = {"photometric": "minisblack", "planarconfig": "separate", "compression": "lzma"}
    with pytest.raises(ValueError, match="its 4 channels"):
        fr.io.imread(tiff(pixels.transpose(2, 0, 1), **options))


def test_deep_tiff_in_planes_is_refused_and_not_cut_to_8_bits():
    planes = picture(3, "u2").transpose(2, 0, 1)
    with pytest.raises(ValueError, match="interleaved"):
        fr.io.imread(tiff(planes, photometric="rgb", planarconfig="separate", compression="lzma"))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib", "lzma"])
def test_signed_tiff_is_right_or_refused(dtype, byteorder, compression):
    pixels = picture().view("i1").astype(dtype)
    data = tiff(pixels, byteorder=byteorder, compression=compression)
    if byteorder == ">" and compression == "lzma" and dtype != "i1":
        with pytest.raises(ValueError, match="big-endian signed or float"):
            fr.io.imread(data)
    else:
        same(fr.io.imread(data), pixels)


def test_wide_grey_tiff_and_pages():
    for pixels in (picture(0, "u4"), picture(0, "i4") - 2**30, picture().astype("f4") / 7):
        same(fr.io.imread(tiff(pixels, compression="lzma")), pixels)
    for pixels in (picture(0, "i4") - 2**30, picture().astype("f4") / 7):
        same(fr.io.imread(fr.io.imwrite(None, pixels, format="tiff")), pixels)
    pages = tiff(np.stack([picture(), ~picture()]), photometric="minisblack")
    same(fr.io.imread(pages, index=1), ~picture())
    with pytest.raises(ValueError, match="no page at index 2"):
        fr.io.imread(pages, index=2)


@needs_data
@pytest.mark.parametrize("name", ["rocket.jpg", "camera.png", "motorcycle_left.png"])
def test_photographs(device, name):
    want = swap_red_and_blue(cv2.imread(str(DATA / "photos" / name), cv2.IMREAD_UNCHANGED))
    got = fr.io.imread(DATA / "photos" / name)
    assert got.device is device and got.flags.c_contiguous
    # JPEG decoders may round differently.
    np.testing.assert_allclose(np.asarray(got).astype(int), want, atol=name.endswith("jpg"))


def test_palettes_bits_and_cmyk_become_plain_channels():
    colors, numbers = picture(3)[0], picture() % 14
    indexed = Image.fromarray(numbers)
    indexed.putpalette(colors.tobytes())
    for kind in ("PNG", "BMP", "TIFF", "GIF"):
        same(fr.io.imread(saved(indexed, kind)), colors[numbers])
    alpha = (numbers != 3) * np.uint8(255)
    same(fr.io.imread(saved(indexed, "PNG", transparency=3)), np.dstack([colors[numbers], alpha]))
    same(fr.io.imread(saved(Image.fromarray(numbers != 3), "PNG")), alpha)
    same(fr.io.imread(fr.io.imwrite(None, numbers != 3, format="png")), alpha)
    orange = Image.new("CMYK", (8, 8), (0, 127, 255, 0))
    for kind in ("JPEG", "TIFF"):
        assert np.abs(np.asarray(fr.io.imread(saved(orange, kind))) - [255, 128, 0]).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "RGB"), ("JPEG", "L"), ("PNG", "P"), ("TIFF", "RGB"), ("TIFF", "L")]
)
def test_orientation_tags(tmp_path, kind, mode, orientation):
    image, tags = Image.fromarray(picture(3)).convert(mode), Image.Exif()
    stored = Image.open(io.BytesIO(saved(image, kind))).copy()
    tags[274] = stored.getexif()[274] = orientation
    want = ImageOps.exif_transpose(stored).convert("RGB")
    (tmp_path / "photo").write_bytes(saved(image, kind, exif=tags))
    same(fr.io.imread(tmp_path / "photo", mode="rgb"), np.asarray(want))


@pytest.mark.parametrize("compression", [None, "lzma"])
def test_orientation_of_deep_color(compression):
    pixels = picture(3, "u2")
    data = tiff(pixels, extratags=[(274, "H", 1, 6)], compression=compression)
    same(fr.io.imread(data), np.rot90(pixels, -1))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_modes_keep_the_depth(dtype):
    pixels = picture(3, dtype)
    data = fr.io.imwrite(None, pixels, format="png")
    grey = np.asarray(fr.io.imread(data, mode="gray"))
    assert grey.dtype == dtype and np.abs(grey - pixels @ [0.299, 0.587, 0.114]).max() <= 0.5
    same(
        fr.io.imread(data, mode="rgba"),
        np.dstack([pixels, np.full_like(grey, np.iinfo(dtype).max)]),
    )


def test_paths_files_and_forms_of_array(device, tmp_path):
    path = tmp_path / "фото 写真.PNG"
    for form in (pending, strided):
        fr.io.imwrite(path, form(picture(3)))
        with path.open("rb") as file:
            for source in (path, str(path), file, bytearray(path.read_bytes())):
                same(fr.io.imread(source), picture(3))
    assert list(tmp_path.iterdir()) == [path]


def test_jpeg_quality():
    ramp = np.add.outer(np.arange(64), np.arange(64)).astype("u1")
    fine, coarse = (fr.io.imwrite(None, ramp, format="JPG", quality=q) for q in (None, 5))
    errors = [
        np.abs(np.asarray(fr.io.imread(each)) - ramp.astype(int)).max() for each in (fine, coarse)
    ]
    assert errors[0] <= 1 < errors[1]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("png", "u1"), ("png", "u2"), ("jpg", "u1"), ("tif", "u1"), ("tif", "u2"), ("bmp", "u1")],
)
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
def test_a_truncated_file_is_named(tmp_path, kind, dtype, kept):
    data = fr.io.imwrite(None, picture(3, dtype), format=kind)
    (tmp_path / "cut").write_bytes(data[: int(kept * len(data))])
    with pytest.raises(ValueError, match=r"cannot read .*cut: \w"):
        fr.io.imread(tmp_path / "cut")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_a_huge_picture_is_refused_by_its_header(tmp_path, side):
    data = fr.io.imwrite(None, picture(), format="png")
    header = b"IHDR" + struct.pack(">2I", side, side) + data[24:29]
    (tmp_path / "huge").write_bytes(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    with pytest.raises(ValueError, match=r"huge: .*(max_pixels|limit)"):
        fr.io.imread(tmp_path / "huge")
    with pytest.raises(ValueError, match="14 x 9 is over max_pixels=125"):
        fr.io.imread(data, max_pixels=125)


def test_bad_sources(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.png"):
        fr.io.imread(tmp_path / "absent.png")
    with pytest.raises(TypeError, match="not int"):
        fr.io.imread(3)
    with pytest.raises(ValueError, match="mode must be"):
        fr.io.imread(b"", mode="bgr")
    with pytest.raises(TypeError, match="a path or None first, not ndarray"):
        fr.io.imwrite(picture(), "swapped.png")


@pytest.mark.parametrize(
    ("name", "pixels", "options", "error", "words"),
    [
        ("a.png", picture() / 255, {}, TypeError, "not float64"),
        ("a.png", picture().astype(int), {}, TypeError, "not int64"),
        ("a.jpg", picture(0, "u2"), {}, TypeError, "not uint16"),
        ("a.jpg", picture(4), {}, ValueError, "1 or 3 channels"),
        ("a.png", picture(5), {}, ValueError, r"\(9, 14, 5\)"),
        ("a.png", picture()[:0], {}, ValueError, r"\(0, 14\)"),
        ("a.xyz", picture(), {}, ValueError, "xyz"),
        ("a.png", picture(), {"quality": 50}, ValueError, "quality"),
    ],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, name, pixels, options, error, words):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(error, match=words):
        fr.io.imwrite(tmp_path / name, pixels, **options)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio.v3", None)
    for call in (lambda: fr.io.imread(b""), lambda: fr.io.imwrite(None, picture(), format="png")):
        with pytest.raises(ImportError, match=r"fuseray\[io\]"):
            call()
