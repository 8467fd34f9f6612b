"""Draw the Mandelbrot set, and check its area against the published estimate."""

from _gallery import check, picture, progress, start

import fuseray as fr


def escape_times(centre, width, size, steps):
    """Return how many turns of z -> z * z + c each point of a square stays within a radius of 2."""
    line = fr.linspace(-width / 2, width / 2, size, dtype=fr.float32)
    c = centre + line + 1j * line[:, None]
    z, times = fr.zeros_like(c), fr.zeros(c.shape, fr.int32)
    for _ in progress(steps):
        z = z * z + c
        times += z.real**2 + z.imag**2 <= 4  # Infinity and NaN compare as false.
    return times


chosen = start(__doc__, size=(1024, 128, "pixels along a side"), steps=(1000, 200, "iterations"))
whole = escape_times(-0.75, 2.6, chosen.size, chosen.steps)
detail = escape_times(-0.7445 + 0.1215j, 0.02, chosen.size, chosen.steps)
# Points that escape later than the last step count as inside, which adds about 7 / steps.
area = (whole == chosen.steps).sum() * (2.6 / (chosen.size - 1)) ** 2
check("area", area, 1.5066, within=10 / chosen.steps + 2 / chosen.size)

with picture(chosen.output) as window:
    for column, (title, times) in enumerate({"The set": whole, "A detail": detail}.items()):
        shade = fr.log(times.astype(fr.float32) + 2) * (times < chosen.steps)
        window.imshow(shade, cmap="magma", origin="lower", cell=(0, column), title=title)
