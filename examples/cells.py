"""Find the cells in a microscope picture and measure them, then check against scikit-image."""

import sys
from importlib.util import find_spec

import numpy as np
from _gallery import check, picture, start

import fuseray as fr

SPACING = 32
PROPERTIES = ["area", "centroid", "eccentricity", "perimeter", "intensity_mean"]


def microscope_picture(side):
    """Return oval cells with dark centres, under uneven light and with noise."""
    rng, sites = fr.random.default_rng(0), side // SPACING + 2
    y, x = fr.indices((side, side)) + SPACING // 2 + 3
    shape, turn, shift_y, shift_x, light, chance = (
        each[y // SPACING, x // SPACING] for each in rng.random((6, sites, sites), fr.float32)
    )
    down = (y % SPACING - 13).astype(fr.float32) - 5 * shift_y
    across = (x % SPACING - 13).astype(fr.float32) - 5 * shift_x
    along = down * fr.cos(3 * turn) + across * fr.sin(3 * turn)
    radius = fr.sqrt(down**2 + across**2 + 2 * shape * along**2)
    cell = (radius < 7 + 4 * light) & (radius > 3) & (chance < 0.8)
    noise = 14 * rng.standard_normal((side, side), fr.float32)
    return cell * (70 + 50 * light) + 90 * x.astype(fr.float32) / side + noise


def measure(tools, image):
    """Return the labels of the whole cells, and a table. `tools` has the functions to use."""
    flat = tools.white_tophat(tools.gaussian_filter(image, 1), 27)
    mask = tools.binary_fill_holes(tools.binary_closing(flat > tools.threshold_otsu(flat)))
    mask = tools.clear_border(tools.remove_small_objects(mask, max_size=30), buffer_size=1)
    labels, _ = tools.label(mask)
    return labels, tools.regionprops_table(labels, image, PROPERTIES)


class Reference:
    """The same functions, from scikit-image and SciPy."""

    def __getattr__(self, name):
        from scipy import ndimage
        from skimage import filters, measure, morphology, segmentation

        modules = ndimage, filters, measure, morphology, segmentation
        return next(getattr(each, name) for each in modules if hasattr(each, name))


def main():
    options = start(__doc__, size=(512, 96, "the picture's side"))
    if not find_spec("skimage"):
        sys.exit("the check needs scikit-image, which comes with: pip install scikit-image")
    # In whole grey levels, both libraries round alike.
    image = microscope_picture(options.size).clip(0, 255).astype(fr.uint8)
    labels, table = measure(fr.image, image)
    known_labels, known = measure(Reference(), np.asarray(image))
    check("cells", len(table["area"]), len(known["area"]), 0)
    check("pixels with another label", (labels != known_labels).sum(), 0, 0)
    for title, column in table.items():
        check(f"largest error of {title}", abs(column - known[title]).max(), 0, 1e-3)
    with picture(options.output) as window:
        window.imshow(image, cmap="gray", title="The picture")
        areas = fr.pad(table["area"], (1, 0))
        window.imshow(areas[labels], cmap="inferno", cell=(0, 1), title="Whole cells, by area")


if __name__ == "__main__":
    main()
