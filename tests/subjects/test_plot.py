"""Windows, without a screen."""

import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.backend_bases import CloseEvent
from PIL import Image
from support import pending, run_python, sample

import fuseray as fr

matplotlib.use("agg")


@pytest.fixture
def window(tmp_path):
    with fr.plot.Window(size=(200, 150), output=tmp_path / "plot.png") as opened:
        yield opened


def color_at(window, path, x, y):
    """Return the saved colour at a point in the data of the first axes."""
    across, up = window.figure.axes[0].transData.transform((x, y))
    with Image.open(path) as picture:
        return picture.convert("RGB").getpixel((int(across), int(picture.height - up)))


def test_a_large_image_is_averaged_and_keeps_its_coordinates(device, window, tmp_path):
    image = np.zeros((601, 1000, 3), "u1")
    image[:300, :500, 0], image[300::2, 500:, 2] = 255, 254
    artist = window.imshow(pending(image))
    window.show()
    assert artist.get_array().shape == (151, 200, 3)
    colors = [
        color_at(window, tmp_path / "plot.png", *at) for at in ((250, 150), (750, 450), (750, 150))
    ]
    np.testing.assert_allclose(colors, [(255, 0, 0), (0, 0, 127), (0, 0, 0)], atol=1)


def test_scattered_nan_does_not_blank_a_large_image(cpu, window):
    image = np.full((600, 800), 7, "f4")
    image[::2, ::2] = image[:4, :4] = np.nan
    drawn = window.imshow(image).get_array()
    assert np.argwhere(drawn.mask).tolist() == [[0, 0]] and (drawn == 7).all()


def test_colours_in_the_wrong_units_are_not_clipped_silently(cpu, window):
    with pytest.warns(UserWarning, match="white is 1 for float32"):
        window.imshow(np.full((2, 2, 3), 200, "f4"))
    assert window.imshow(np.full((2, 2, 3), 1.1)).get_array().max() == 1


def test_frames_update_in_place(cpu, window):
    def frame(scale):
        values = scale * fr.arange(6.0)
        window.grid(2, 2)
        artists = [
            window.imshow(values.reshape(2, 3), cmap="gray", vmin=0),
            window.plot(values, cell=(0, 1)),
            window.plot(values, -values, cell=(0, 1)),
            window.scatter(values, values, cell=(1, 0), marker="x"),
            window.hist(values, 3, cell=(1, 1)),
        ]
        window.show()
        return artists

    first, second = frame(1), frame(10)
    image, line, other, marks, steps = second
    assert first == second and image.get_clim() == (0, 50)
    assert line.get_ydata()[-1] == marks.get_offsets()[-1, 0] == steps.get_data().edges[-1] == 50
    assert line.axes.get_ylim() == (-54, 54) and line.get_color() != other.get_color()
    window.plot([1, 2], cell=(0, 1))
    window.show()
    assert list(line.axes.lines) == [line] and list(image.axes.images) == [image]


def test_a_change_of_kind_replaces_what_was_there(cpu, window):
    for _ in range(2):
        window.imshow(fr.eye(3))
        window.show()
        window.surface(fr.eye(3))
        window.show()
    window.imshow(fr.eye(3))
    window.quiver(fr.zeros((3, 3)), fr.zeros((3, 3)))
    window.show()
    window.plot([1, 2])
    window.show()
    (axes,) = window.figure.axes
    assert (len(axes.images), len(axes.collections), len(axes.lines)) == (0, 0, 1)
    assert not axes.yaxis_inverted() and axes.get_aspect() == "auto"


def test_what_the_user_sets_on_the_axes_lasts(cpu, window):
    axes = window.plot([1, 2]).axes
    axes.set(yscale="log", aspect=2)
    window.show()
    window.plot([1, 1e25])
    window.show()
    np.testing.assert_allclose([*axes.get_ylim(), axes.get_aspect()], [0.1, 1e26, 2])


@pytest.mark.many_kernels
def test_a_long_line_keeps_its_peaks_gaps_and_ends(device, window):
    y = sample(100_001)
    y[[777, 778, 50_000]] = 50, np.nan, -60
    x, kept = window.plot(y).get_data()
    assert len(x) < 2000 and (np.diff(x) > 0).all() and {0, 777, 778, 50_000, 100_000} <= set(x)
    np.testing.assert_array_equal(kept, y[x])


@pytest.mark.many_kernels
def test_points_grids_and_arrows_are_thinned(device, window):
    x = fr.arange(50_000.0)
    marks = window.scatter(fr.stack([x, 2 * x], 1), c=3 * x, s=x / 9999, max_points=100)
    points = marks.get_offsets()
    assert len(points) == 100 and points[:, 0].max() > 45_000
    np.testing.assert_array_equal(np.c_[points, marks.get_array()], points[:, :1] * [1, 2, 3])
    rows, columns = fr.indices((100, 200))
    arrows = window.quiver(columns + 0.5, -rows)
    assert arrows.N == 32 * 32 and (arrows.X.max(), arrows.Y.max()) == (199, 99)
    np.testing.assert_array_equal([arrows.U, arrows.V], [arrows.X + 0.5, -arrows.Y])
    window.show()
    sheet = window.surface(fr.linspace(0, 1, 200), fr.linspace(0, 25, 100), columns)
    window.show()
    assert len(sheet.get_array()) == 63 * 63 and sheet.axes.get_ylim() == (-1, 26)


@pytest.mark.many_kernels
def test_histograms(device, window):
    values = sample(1000)
    counts, edges, _ = window.hist(np.r_[values, np.nan, np.inf], 7).get_data()
    for got, want in zip((counts, edges), np.histogram(values, 7), strict=True):
        np.testing.assert_array_equal(got, want)
    counts, edges, _ = window.hist([4, 5], range=(1, 3), counted=True).get_data()
    assert (counts.tolist(), edges.tolist()) == ([4, 5], [1, 2, 3])


def test_three_dimensions_and_settings(cpu, window, tmp_path):
    points = sample((20, 3))
    window.set_limits((5, -5), fr.array([0.13, np.inf, 0.5, 0.97]), exact=False)
    window.set_labels("east", z="up")
    window.set_tick_format(z="%.3f m")
    window.set_title("orbit")
    window.set_size(320, 240)
    window.set_position(10, 10)
    window.set_visible(False)
    for scale in (1, 2):
        line = window.plot(scale * points, title="path")
        window.scatter(*points.T)
        window.quiver(*points.T, *points.T)
        window.show()
    axes = line.axes
    np.testing.assert_array_equal(line.get_data_3d(), 2 * points.T)
    assert len(axes.collections) == 2 and (axes.get_xlim(), axes.get_ylim()) == ((6, -6), (0.1, 1))
    assert (axes.get_xlabel(), axes.get_zlabel(), axes.get_title()) == ("east", "up", "path")
    assert axes.zaxis.get_major_formatter()(1, 0) == "1.000 m"
    assert window.figure.canvas.manager.get_window_title() == "orbit"
    with Image.open(tmp_path / "plot.png") as picture:
        assert picture.size == (320, 240)


@pytest.mark.parametrize("name", ["film.GIF", "film.apng"])
def test_an_animation_ends_after_its_frames(cpu, tmp_path, name):
    window, step = fr.plot.Window(size=(120, 90), output=tmp_path / name, fps=10, frames=3), 0
    while not window.closed:
        window.imshow(fr.full((2, 2), step := step + 1), vmin=0, vmax=3)
        window.show()
    window.show()
    with Image.open(tmp_path / name) as film:
        assert (film.n_frames, film.info["duration"], film.size) == (3, 100, (120, 90))


def test_an_animation_is_finished_at_exit(tmp_path):
    program = """
        import sys, fuseray as fr
        window = fr.plot.Window(output=sys.argv[1])
        for step in range(2):
            window.plot([0, step])
            window.show()
    """
    run_python(
        program, tmp_path / "film.gif", MPLBACKEND="agg", FUSERAY_DEVICE="cpu", FUSERAY_JIT=""
    )
    with Image.open(tmp_path / "film.gif") as film:
        assert film.n_frames == 2


def test_the_user_closes_a_window(window):
    assert not window.closed
    window.figure.canvas.callbacks.process("close_event", CloseEvent("close", window.figure.canvas))
    assert window.closed


def test_nothing_to_see_is_said_once(cpu):
    with fr.plot.Window() as window:
        with pytest.warns(UserWarning, match="no screen"):
            window.show()
        window.show()


def test_empty_and_undefined_values_draw_nothing(cpu, window):
    for values in (fr.ones(0), fr.full(4, np.nan)):
        line = window.plot(values)
        window.scatter(values, values)
        assert not window.hist(values).get_data().values.any()
        window.show()
        assert np.isfinite(line.axes.get_ylim()).all()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda w: w.imshow(fr.ones(3)), ValueError, r"shape \(3,\)"),
        (lambda w: w.imshow([[1j]]), TypeError, "complex"),
        (lambda w: w.plot([1, 2], [1, 2, 3]), ValueError, "do not match"),
        (lambda w: w.plot(fr.ones((4, 4))), ValueError, "takes vectors"),
        (lambda w: w.plot([1], cell=(0, 1)), IndexError, "call grid"),
        (lambda w: (w.plot([1]), w.surface(fr.eye(2))), ValueError, "2-D and 3-D"),
        (lambda w: w.surface([1, 2]), ValueError, "at least 2 x 2"),
        (lambda w: w.quiver([1], [1]), ValueError, "quiver takes"),
        (lambda w: w.hist(fr.eye(2), counted=True), ValueError, "vector"),
        (lambda w: w.set_limits((0, np.nan)), ValueError, "finite"),
        (lambda w: w.set_tick_format("{:f}"), ValueError, "one number"),
        (lambda w: fr.plot.Window(output="a.jpg"), ValueError, "a.jpg"),
        (lambda w: fr.plot.Window(output="absent/a.gif"), FileNotFoundError, "absent"),
        (lambda w: fr.plot.Window(frames=0), ValueError, "positive"),
    ],
)
def test_bad_arguments(cpu, window, call, error, words):
    with pytest.raises(error, match=words):
        call(window)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"fuseray\[plot\]"):
        fr.plot.Window()
