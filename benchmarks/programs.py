"""Programs as scientists write them, for NumPy. Each takes the module and a scale."""

import numpy


def _random(np, *shape):
    return np.array(numpy.random.default_rng(0).random(shape))


# Whole arrays


def jacobi(np, scale):
    n = int(1500 * scale)
    a, b = _random(np, n, n), np.zeros((n, n))
    for _ in range(10):
        b[1:-1, 1:-1] = 0.2 * (
            a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1]
        )
        a[1:-1, 1:-1] = 0.2 * (
            b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1]
        )
    return a


def cavity_flow(np, scale):
    n = int(800 * scale)
    u, v, p, b = (np.zeros((n, n)) for _ in range(4))
    h, dt, nu = 2 / (n - 1), 1e-6, 0.1

    def dx(f):
        return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)

    def dy(f):
        return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)

    def around(f):
        return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]

    for _ in range(4):
        un, vn = u.copy(), v.copy()
        b[1:-1, 1:-1] = (dx(u) + dy(v)) / dt - dx(u) ** 2 - 2 * dy(u) * dx(v) - dy(v) ** 2
        for _ in range(10):
            pn = p.copy()
            p[1:-1, 1:-1] = around(pn) / 4 - h**2 / 4 * b[1:-1, 1:-1]
            p[:, -1], p[0, :], p[:, 0], p[-1, :] = p[:, -2], p[1, :], p[:, 1], 0
        for new, old, push in ((u, un, dx(p)), (v, vn, dy(p))):
            inner = old[1:-1, 1:-1]
            new[1:-1, 1:-1] = (
                inner
                - un[1:-1, 1:-1] * dt / h * (inner - old[1:-1, :-2])
                - vn[1:-1, 1:-1] * dt / h * (inner - old[:-2, 1:-1])
                - dt * push
                + nu * dt / h**2 * (around(old) - 4 * inner)
            )
        u[-1, :] = 1
    return u, v, p


def maxwell(np, scale):
    n = int(1200 * scale)
    ex, ey, hz = _random(np, 3, n, n)
    for step in range(15):
        ey[0, :] = step
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


def reaction_diffusion(np, scale):
    n = int(1000 * scale)
    u, v = np.ones((n, n)), 0.25 * _random(np, n, n)

    def laplacian(f):
        return np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f

    for _ in range(20):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v += 0.08 * laplacian(v) + reaction - 0.095 * v
    return u, v


def convolution_by_slices(np, scale):
    n = int(1500 * scale)
    image, weights = _random(np, n, n), _random(np, 5, 5)
    out = np.zeros((n - 4, n - 4))
    for i in range(5):
        for j in range(5):
            out += weights[i, j] * image[i : i + n - 4, j : j + n - 4]
    return out


def masked_updates(np, scale):
    x, v = _random(np, 2, int(2_000_000 * scale**2))
    for _ in range(15):
        v -= 0.05
        x += 0.1 * v
        below = x < 0
        x[below] = 0
        v[below] *= -0.8
        v[np.abs(v) > 0.9] = 0.9
    return x, v


def life(np, scale):
    n = int(2000 * scale)
    cells = (_random(np, n, n) < 0.3).astype(np.int32)
    for _ in range(10):
        z = np.pad(cells, 1, mode="wrap")
        count = sum(z[i : i + n, j : j + n] for i in range(3) for j in range(3)) - cells
        cells = ((count == 3) | ((cells == 1) & (count == 2))).astype(np.int32)
    return cells


def k_means(np, scale):
    points = _random(np, int(100_000 * scale**2), 8)
    centres = points[:12].copy()
    for _ in range(4):
        labels = np.argmin(((points[:, np.newaxis] - centres) ** 2).sum(axis=2), axis=1)
        members = labels[:, np.newaxis] == np.arange(12)
        centres = members.T @ points / members.sum(axis=0)[:, np.newaxis]
    return centres


# Loops over small slices


def cholesky(np, scale):
    n = int(200 * scale**0.5)
    a = _random(np, n, n)
    a = a @ a.T + n * np.eye(n)
    for i in range(n):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))
    return np.tril(a)


def lu(np, scale):
    n = int(200 * scale**0.5)
    a = _random(np, n, n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        a[[k, pivot]] = a[[pivot, k]]
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return a


def patch_sums(np, scale):
    n = int(150 * scale**0.5)
    image, weights = _random(np, n, n), _random(np, 5, 5)
    out = np.empty((n - 4, n - 4))
    for i in range(n - 4):
        for j in range(n - 4):
            out[i, j] = np.sum(image[i : i + 5, j : j + 5] * weights)
    return out


def burgers(np, scale):
    u = np.sin(np.linspace(0, 2 * np.pi, 500))
    for _ in range(int(5000 * scale**2)):
        un = u.copy()
        u[1:-1] = (
            un[1:-1]
            - 0.01 * un[1:-1] * (un[2:] - un[:-2])
            + 0.1 * (un[2:] - 2 * un[1:-1] + un[:-2])
        )
        u[0] = u[-1] = 0
    return u


def orbit(np, scale):
    steps = int(5000 * scale**2)
    path, velocity = np.zeros((steps, 3)), np.array([0.0, 1.0, 0.1])
    path[0] = [1, 0, 0]
    for step in range(1, steps):
        place = path[step - 1]
        velocity -= 0.001 * place / np.linalg.norm(place) ** 3
        path[step] = place + 0.001 * velocity
    return path


# Scalar loops


def alignment(np, scale):
    n = int(200 * scale**0.5)
    a, b = (4 * _random(np, 2, n)).astype(int)
    score = np.zeros((n + 1, n + 1), dtype=int)
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            match = 2 if a[i - 1] == b[j - 1] else -1
            score[i, j] = max(score[i - 1, j - 1] + match, score[i - 1, j] - 1, score[i, j - 1] - 1)
    return score


def tridiagonal(np, scale):
    n = int(30_000 * scale**2)
    lower, upper, side = _random(np, 3, n)
    diagonal, x = np.full(n, 4.0), np.zeros(n)
    for i in range(1, n):
        factor = lower[i] / diagonal[i - 1]
        diagonal[i] -= factor * upper[i - 1]
        side[i] -= factor * side[i - 1]
    x[-1] = side[-1] / diagonal[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (side[i] - upper[i] * x[i + 1]) / diagonal[i]
    return x


def gauss_seidel(np, scale):
    n = int(150 * scale**0.5)
    u = _random(np, n, n)
    for _ in range(2):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return u


KINDS = {
    "whole arrays": [
        jacobi, cavity_flow, maxwell, reaction_diffusion, convolution_by_slices, masked_updates,
        life, k_means,
    ],
    "small slices": [cholesky, lu, patch_sums, burgers, orbit],
    "scalar loops": [alignment, tridiagonal, gauss_seidel],
}  # fmt: skip
