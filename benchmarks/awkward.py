"""Workloads like those of `workloads.py`, in the layouts that real programs have."""

from workloads import heat, nearest_centre, sobel, softmax, standardize_columns, uniform


def layer_norm(xp, x, gain):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5) * gain


def unit_vectors(xp, v):
    return v / xp.sqrt(xp.sum(v * v, axis=-1, keepdims=True))


def grey(xp, rgb):
    return 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]


def balance_channels(xp, rgb):
    return rgb / xp.mean(rgb, axis=(0, 1))


def swap_colours(xp, rgb):
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    return xp.stack([0.3 * r + 0.6 * g + 0.1 * b, b - g, r - g], axis=-1)


def symmetrize(xp, a):
    return 0.5 * (a + a.T)


def weighted_columns(xp, a, b):
    return xp.sum(a * b.T, axis=0)


def gray_scott(xp, u, v):
    def laplacian(f):
        return xp.roll(f, 1, 0) + xp.roll(f, -1, 0) + xp.roll(f, 1, 1) + xp.roll(f, -1, 1) - 4.0 * f

    for _ in range(5):
        reaction = u * v * v
        u, v = (
            u + 0.16 * laplacian(u) - reaction + 0.035 * (1.0 - u),
            v + 0.08 * laplacian(v) + reaction - 0.095 * v,
        )
    return u, v


def diffuse_volume(xp, u):
    sides = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (sides + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2])


def heat_volume(xp, u):
    """Six steps of diffusion in a periodic box."""
    for _ in range(6):
        around = [xp.roll(u, by, axis) for axis in range(3) for by in (1, -1)]
        u = 0.4 * u + 0.1 * sum(around[1:], around[0])
    return u


def gravity(xp, places):
    apart = places[None, :, :] - places[:, None, :]
    r2 = xp.sum(apart * apart, axis=-1, keepdims=True) + 0.01
    return xp.sum(apart / (r2 * xp.sqrt(r2)), axis=1)


def waves(xp, now, before, speed):
    """Six steps between walls, where the field continues as it ends."""
    for _ in range(6):
        tall = xp.concatenate([now[:1], now, now[-1:]], axis=0)
        wide = xp.concatenate([now[:, :1], now, now[:, -1:]], axis=1)
        bend = tall[2:] + tall[:-2] + wide[:, 2:] + wide[:, :-2] - 4.0 * now
        now, before = 2.0 * now - before + 0.25 * speed * bend, now
    return now, before


def burgers(xp, u):
    for _ in range(8):
        left, right = xp.roll(u, 1, 0), xp.roll(u, -1, 0)
        u = u - 0.1 * u * (u - left) + 0.2 * (left + right - 2.0 * u)
    return u


def blur_thrice(xp, a):
    for _ in range(3):
        a = (a[:-2] + 2.0 * a[1:-1] + a[2:]) * 0.25
        a = (a[:, :-2] + 2.0 * a[:, 1:-1] + a[:, 2:]) * 0.25
    return a


def column_softmax(xp, x):
    e = xp.exp(x - xp.amax(x, axis=0, keepdims=True))
    return e / xp.sum(e, axis=0, keepdims=True)


def kernel_density(xp, places, samples):
    apart = places[:, None] - samples[None, :]
    return xp.mean(xp.exp(-50.0 * apart * apart), axis=1)


def shaped(*shapes):
    """Each shape is a function of `n`, which is 2048 at k=1."""
    return lambda rng, k: [uniform(rng, shape(2048 * k)) for shape in shapes]


def odd(n):
    return n - 47, n + 51


def picture(n):
    return n // 2 + 1, n - 1, 3


AWKWARD = {
    "softmax, odd": (softmax, shaped(odd)),
    "softmax, rows of 10": (softmax, shaped(lambda n: (n * n // 10, 10))),
    "layer_norm, rows of 100": (layer_norm, shaped(lambda n: (n * n // 100, 100), lambda n: 100)),
    "softmax, columns": (column_softmax, shaped(odd)),
    "unit_vectors": (unit_vectors, shaped(lambda n: (n * n // 3, 3))),
    "standardize, 7 columns": (standardize_columns, shaped(lambda n: (n * n // 7, 7))),
    "grey": (grey, shaped(picture)),
    "balance_channels": (balance_channels, shaped(picture)),
    "swap_colours": (swap_colours, shaped(picture)),
    "sobel, colour": (sobel, shaped(picture)),
    "symmetrize": (symmetrize, shaped(lambda n: (n - 1, n - 1))),
    "weighted_columns": (weighted_columns, shaped(odd, lambda n: odd(n)[::-1])),
    "heat, odd": (heat, shaped(odd)),
    "gray_scott": (gray_scott, shaped(odd, odd)),
    "waves": (waves, shaped(odd, odd, odd)),
    "burgers, 1-D": (burgers, shaped(lambda n: n * n - 7)),
    "blur_thrice": (blur_thrice, shaped(odd)),
    "diffuse_volume": (diffuse_volume, shaped(lambda n: (n // 12, n // 12, 145))),
    "heat_volume": (heat_volume, shaped(lambda n: (n // 12, n // 12, 145))),
    "nearest_centre, 3-D": (nearest_centre, shaped(lambda n: (n * n // 64, 3), lambda n: (50, 3))),
    "kernel_density": (kernel_density, shaped(lambda n: n + 3, lambda n: 2 * n - 5)),
    "gravity": (gravity, shaped(lambda n: (n - 1, 3))),
}
