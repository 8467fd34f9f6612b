"""Image files, with OpenCV, Pillow and tifffile as independent readers and writers."""

import io
import struct
import sys
import zlib

import cv2
import imagecodecs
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
LOSSLESS += [("bmp", 0, "u1"), ("bmp", 3, "u1"), ("webp", 3, "u1")]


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


@pytest.mark.parametrize("dtype", ["u1", "u2", "i1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", ["lzw", "packbits", "zstd"])
def test_compression_loses_no_channel_sign_or_bit(dtype, byteorder, compression):
    pixels, options = (
        picture(4).view("i1").astype(dtype),
        {"compression": compression, "byteorder": byteorder},
    )
    same(fr.io.imread(tiff(pixels[..., 0], **options)), pixels[..., 0])
    same(fr.io.imread(tiff(pixels, photometric="rgb", extrasamples=[0], **options)), pixels)
    planes = tiff(
        pixels.transpose(2, 0, 1), photometric="minisblack", planarconfig="separate", **options
    )
    same(fr.io.imread(planes), pixels)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f8"])
def test_opencvs_signed_colour_tiff(dtype):
    pixels = picture(3).view("i1").astype(dtype)
    same(fr.io.imread(cv2.imencode(".tif", swap_red_and_blue(pixels))[1].tobytes()), pixels)


def test_deep_tiff_in_inks_with_a_palette_or_premultiplied():
    inks = np.full((2, 3, 4), [0, 13107, 65535, 13107], "u2")
    want = np.full((2, 3, 3), [52428, 41942, 0], "u2")
    same(fr.io.imread(tiff(inks, photometric="separated")), want)
    faded = np.full((2, 3, 4), [0, 1000, 2000, 13107], "u2")
    data = tiff(faded, photometric="rgb", extrasamples=["assocalpha"])
    same(fr.io.imread(data), faded * np.uint16([5, 5, 5, 1]))
    labels, colours = picture(0, "u2"), np.arange(3 * 2**16).reshape(-1, 3).astype("u2")
    data = tiff(labels, photometric="palette", colormap=colours.T)
    same(fr.io.imread(data), colours[labels])
    same(fr.io.imread(data, mode="indices"), labels)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize(("kind", "channels"), [("pgm", 0), ("ppm", 3)])
@pytest.mark.parametrize("is_binary", [0, 1])
def test_netpbm(kind, channels, dtype, is_binary):
    pixels, flags = picture(channels, dtype), [cv2.IMWRITE_PXM_BINARY, is_binary]
    data = cv2.imencode("." + kind, swap_red_and_blue(pixels), flags)[1].tobytes()
    same(fr.io.imread(data), pixels)


def test_a_cameras_12_bits_stay_as_they_are():
    pixels = picture(0, "u2") >> 4
    same(fr.io.imread(b"P5\n# lens 2\n14 9\n4095\n" + pixels.astype(">u2").tobytes()), pixels)


@pytest.mark.parametrize("channels", [0, 3, 4])
def test_jpeg_2000_and_avif_keep_their_depth(channels):
    pixels, deep = picture(channels), picture(channels, "u2")
    same(fr.io.imread(saved(Image.fromarray(pixels), "JPEG2000")), pixels)
    same(fr.io.imread(imagecodecs.jpeg2k_encode(deep, level=0)), deep)
    data = saved(Image.fromarray(pixels), "AVIF", quality=100, subsampling="4:4:4")
    want = Image.open(io.BytesIO(data)).convert("RGBA")
    np.testing.assert_allclose(fr.io.imread(data, mode="rgba").astype(int), want, atol=1)
    same(fr.io.imread(imagecodecs.avif_encode(deep >> 6, level=100, bitspersample=10)), deep >> 6)


def test_orientation_of_avif():
    tags = Image.Exif()
    plain = fr.io.imread(saved(Image.fromarray(picture(3)), "AVIF"))
    tags[274] = 6
    turned = fr.io.imread(saved(Image.fromarray(picture(3)), "AVIF", exif=tags))
    same(turned, np.rot90(np.array(plain), -1))


@pytest.mark.parametrize("kind", ["TGA", "PCX", "SGI", "QOI", "DDS"])
def test_pillows_other_formats(kind):
    same(fr.io.imread(saved(Image.fromarray(picture(3)), kind)), picture(3))


@pytest.mark.parametrize(
    "shape", [(3, 9, 14), (1, 9, 14), (5, 9, 14, 3), (2, 4, 9, 14), (2, 3, 9, 14, 2)]
)
def test_a_stack_comes_back_whole(backend, tmp_path, shape):
    stack, path = np.random.default_rng(0).random(shape).astype("f4"), tmp_path / "stack.tif"
    fr.io.imwrite(path, pending(stack))
    pages = stack.reshape(-1, *shape[shape.index(9) :])
    np.testing.assert_array_equal(
        [page.asarray() for page in tifffile.TiffFile(io.BytesIO(path.read_bytes())).pages], pages
    )
    same(fr.io.imread(path), stack)
    same(fr.io.imread(path, index=...), pages)
    same(fr.io.imread(path, index=len(pages) - 1), pages[-1])


def test_stacks_of_other_programs():
    stack = np.stack([picture(), ~picture(), picture() // 2])
    first, *others = map(Image.fromarray, stack)
    data = saved(first, "TIFF", save_all=True, append_images=others, compression="tiff_lzw")
    same(fr.io.imread(data), stack)
    same(fr.io.imread(data, mode="rgb"), stack[..., None].repeat(3, -1))
    with pytest.raises(ValueError, match="14 x 9 x 1 in 6 pages is over 4 times max_pixels"):
        fr.io.imread(tiff(np.tile(stack, (2, 1, 1))), max_pixels=9 * 14)
    hyperstack = np.stack([stack, ~stack])
    for options in ({"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}):
        data = tiff(hyperstack, photometric="minisblack", metadata={"axes": "TZYX"}, **options)
        same(fr.io.imread(data), hyperstack)
    first, *others = map(Image.fromarray, stack > 99)
    same(
        fr.io.imread(saved(first, "TIFF", save_all=True, append_images=others)),
        (stack > 99) * np.uint8(255),
    )


def test_pages_that_were_written_one_by_one():
    def written(*pages):
        with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
            for pixels, is_thumbnail in pages:
                writer.write(pixels, subfiletype=is_thumbnail)
        return buffer.getvalue()

    small = picture()[::2, ::2]
    same(fr.io.imread(written((picture(), 0), (~picture(), 0))), [picture(), ~picture()])
    same(fr.io.imread(written((small, 1), (picture(), 0))), picture())
    unlike = written((picture(), 0), (small, 0))
    same(fr.io.imread(unlike, index=1), small)
    with pytest.raises(ValueError, match="pages differ in size or kind, so choose one with index"):
        fr.io.imread(unlike)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_frames_of_an_animation(kind):
    frames = np.stack([picture(3) & 192, ~picture(3) & 192])
    first, second = map(Image.fromarray, frames)
    data = saved(first, kind, save_all=True, append_images=[second], lossless=True)
    for index, want in ((None, frames[0]), (1, frames[1]), (..., frames)):
        same(fr.io.imread(data, index=index), want)
    with pytest.raises(ValueError, match="no page at index 2"):
        fr.io.imread(data, index=2)


@pytest.mark.parametrize("kind", ["png", "tiff", "bmp"])
@pytest.mark.parametrize("count", [2, 14, 256])
def test_labels_with_a_palette(kind, count):
    labels, colours = picture().astype(int) % count, np.arange(3 * count).reshape(-1, 3) % 251
    data = fr.io.imwrite(None, fr.array(labels), format=kind, palette=colours)
    opened = Image.open(io.BytesIO(data))
    np.testing.assert_array_equal(opened, labels)
    np.testing.assert_array_equal(opened.convert("RGB"), colours[labels])
    same(fr.io.imread(data, mode="indices"), labels.astype("u1"))
    same(fr.io.imread(data), colours[labels].astype("u1"))


@pytest.mark.parametrize("kind", ["png", "tiff", "bmp"])
@pytest.mark.parametrize("greys", [[0, 255], [0, 1, 2]])
def test_labels_with_a_grey_palette(kind, greys):
    labels = picture() % len(greys)
    data = fr.io.imwrite(None, labels, format=kind, palette=np.outer(greys, [1, 1, 1]))
    same(fr.io.imread(data, mode="indices"), labels)


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_tiff_stack_whose_pages_share_a_palette(compression):
    labels = np.stack([picture(), picture() // 2, picture() // 3])
    colours = np.random.default_rng(0).integers(0, 256, (256, 3), "u1")
    data = tiff(
        labels, photometric="palette", colormap=colours.T * np.uint16(257), compression=compression
    )
    same(fr.io.imread(data), colours[labels])
    same(fr.io.imread(data, index=2), colours[labels[2]])


@pytest.mark.parametrize("mode", ["P", "PA"])
def test_a_tiff_stack_with_a_palette_for_each_page(mode):
    pages = [Image.fromarray(picture(3) // n).quantize(50).convert(mode) for n in (1, 2, 3)]
    for page in pages if mode == "PA" else ():
        page.putalpha(Image.fromarray(picture()))
    data = saved(pages[0], "TIFF", save_all=True, append_images=pages[1:])
    want = np.stack([page.convert(mode.replace("P", "RGB")) for page in pages])
    same(fr.io.imread(data), want)


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_a_tiff_palette_of_few_bits(bits):
    labels, colours = picture()[:, :7] % 2**bits, picture(3).reshape(-1, 3)[: 2**bits]
    packed = np.packbits(
        np.unpackbits(labels[..., None], axis=-1)[..., -bits:].reshape(-1, 7 * bits), -1
    )
    colormap = (320, "H", colours.size, (colours.T * np.uint16(257)).ravel())
    file = io.BytesIO(tiff(packed, metadata=None, extratags=[(65000, *colormap[1:])]))
    # tifffile writes no such file, so the tags of a grey one are changed.
    with tifffile.TiffFile(file) as opened:
        tags = opened.pages[0].tags
        for code, value in (256, 7), (258, bits), (262, 3):
            tags[code].overwrite(value)
        file.seek(tags[65000].offset)
        file.write(np.uint16(colormap[0]).tobytes())
    np.testing.assert_array_equal(Image.open(file).convert("RGB"), colours[labels])
    same(fr.io.imread(file.getvalue()), colours[labels])
    same(fr.io.imread(file.getvalue(), mode="indices"), labels)


def test_a_tiff_that_has_lost_its_palette():
    with tifffile.TiffFile(file := io.BytesIO(tiff(picture()))) as opened:
        opened.pages[0].tags["PhotometricInterpretation"].overwrite(3)
    with pytest.raises(ValueError, match="its palette is missing"):
        fr.io.imread(file.getvalue())
    same(fr.io.imread(file.getvalue(), mode="indices"), picture())


def test_indices_of_stacks_and_of_pictures_without_a_palette():
    labels = np.stack([picture() % 3, picture() % 2])
    data = fr.io.imwrite(None, labels, format="tiff", palette=255 * np.eye(3, dtype=int))
    same(fr.io.imread(data, mode="indices"), labels)
    same(fr.io.imread(saved(Image.fromarray(labels[0]), "PNG"), mode="indices"), labels[0])
    with pytest.raises(ValueError, match="3 channels, and no indices"):
        fr.io.imread(saved(Image.fromarray(picture(3)), "PNG"), mode="indices")


def test_webp_is_lossless_unless_it_has_a_quality():
    pixels = picture(4)
    pixels[0, :, 3] = 0
    same(fr.io.imread(fr.io.imwrite(None, pixels, format="webp")), pixels)
    same(fr.io.imread(fr.io.imwrite(None, picture(), format="webp"), mode="gray"), picture())
    assert fr.io.imwrite(None, picture(3), format="webp", quality=50)[12:16] == b"VP8 "


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "it is empty"),
        (b"\0\0\0\x18ftypheic" + bytes(40), "header, which begins .*ftypheic"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n%%EndComments\n", "PostScript"),
        (b"P5 14 9 255 " + bytes(20), "truncated"),
    ],
)
def test_a_refusal_names_its_cause(data, words):
    with pytest.raises(ValueError, match=words):
        fr.io.imread(data)


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"imagej": True, "truncate": True}, {"metadata": None}]
)
@pytest.mark.parametrize("kept", [0.3, 0.6, 0.9])
def test_a_truncated_stack_is_not_read_in_part(options, kept):
    data = tiff(np.ones((6, 40, 50), "u1"), **options)
    with pytest.raises(ValueError, match="cannot read"):
        fr.io.imread(data[: int(kept * len(data))])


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
    ("kind", "mode"),
    [("JPEG", "RGB"), ("JPEG", "L"), ("TIFF", "P"), ("PNG", "P"), ("TIFF", "RGB"), ("TIFF", "L")],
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
        ("a.png", picture(3)[None], {}, ValueError, "stack of such for TIFF"),
        ("a.png", picture(), {"palette": [[0, 0, 0]]}, ValueError, "integers from 0 to 0"),
        ("a.png", picture() * 0, {"palette": [[0.5, 0, 0]]}, ValueError, "from 0 to 255"),
        ("a.png", picture() * 0, {"palette": [0, 0, 0]}, ValueError, r"shape \(K, 3\)"),
        ("a.jpg", picture() * 0, {"palette": [[0, 0, 0]]}, ValueError, "not for jpeg"),
    ],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, name, pixels, options, error, words):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(error, match=words):
        fr.io.imwrite(tmp_path / name, pixels, **options)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    for call in (lambda: fr.io.imread(b""), lambda: fr.io.imwrite(None, picture(), format="png")):
        with pytest.raises(ImportError, match=r"fuseray\[io\]"):
            call()


def test_sgi_is_refused_where_it_would_lose_bits(tmp_path):
    pixels = np.arange(12, dtype=np.uint8).reshape(3, 4)
    for depth in (1, 2):
        Image.fromarray(pixels).save(tmp_path / f"{depth}.sgi", bpc=depth)
    same(fr.io.imread(tmp_path / "1.sgi"), pixels)
    with pytest.raises(ValueError, match="16-bit SGI"):
        fr.io.imread(tmp_path / "2.sgi")
