"""Recover a known swirl between two pictures by Lucas and Kanade's method, coarse to fine."""

from _gallery import check, picture, progress, start

import fuseray as fr
from fuseray.image import gaussian_filter, map_coordinates


def warp(image, flow):
    """Return the picture whose pixel p is that of `image` at p + flow."""
    places = fr.indices(image.shape, fr.float32) + flow
    return map_coordinates(image, places, order=1, mode="reflect")


def refine(first, second, flow, window):
    """Return the flow that best explains the differences in a window around each pixel."""
    moved = warp(second, flow)
    down, across = fr.gradient((first + moved) / 2)
    change = first - moved + down * flow[0] + across * flow[1]
    products = [down * down, down * across, across * across, down * change, across * change]
    a, b, d, p, q = gaussian_filter(fr.stack(products), window, axes=(1, 2))
    return fr.stack([d * p - b * q, a * q - b * p]) / (a * d - b * b + 1e-12)


def optical_flow(first, second):
    flow, blurs = fr.zeros((2, *first.shape), fr.float32), (4, 4, 2, 2, 1, 1)
    for step in progress(len(blurs)):
        blurred = (gaussian_filter(each, blurs[step]) for each in (first, second))
        flow = refine(*blurred, flow, window=2 + 2 * blurs[step])
    return flow


chosen = start(__doc__, size=(512, 128, "pixels along a side"))
noise = fr.random.default_rng(0).standard_normal((chosen.size, chosen.size), fr.float32)
second = gaussian_filter(noise, 2) + 4 * gaussian_filter(noise, 8)
y, x = fr.indices(second.shape, fr.float32) * (6 / chosen.size) - 3
truth = 8 * fr.exp(-(x * x + y * y) / 2) * fr.stack([x, -y])
first = warp(second, truth)

flow = optical_flow(first, second)
check("mean error in pixels", fr.hypot(*(flow - truth)).mean(), 0, within=0.05 + 40 / chosen.size)

with picture(chosen.output) as window:
    window.imshow(first - second, cmap="gray", title="Difference of the pictures")
    window.imshow(fr.hypot(*flow), cmap="YlOrRd", cell=(0, 1), title="Flow")
    window.quiver(flow[1], flow[0], cell=(0, 1))
