"""Each derivative rule against central differences, to the second order and under vmap."""

import numpy as np
import pytest
import scipy.sparse
from gradient_checks import as_number, check, normal

import fuseray as fr
from fuseray._array.elementwise import call
from fuseray._graph.ops import OPS
from fuseray._transforms.gradients import op_rules

rng = np.random.default_rng(0)
la, im = fr.linalg, fr.image
V, W, M, N = normal(rng, 7), normal(rng, 7), normal(rng, (4, 6)), normal(rng, (6, 5))
S, T = normal(rng, (6, 6)), normal(rng, (2, 5, 6))
Z, ZS, ZM = normal(rng, 7, complex), normal(rng, (5, 5), complex), normal(rng, (4, 6), complex)
PICTURE = normal(rng, (9, 11))
PICKS = np.array([3, 0, 3, 6, -1])
SPARSE = scipy.sparse.random_array((5, 7), density=0.4, rng=1, format="csr")


def written(key, change=lambda old, new: new):
    def function(a, b):
        a = a * 1
        a[key] = change(a[key], b)
        return a * a

    return function


def added_at(ufunc):
    def function(a, b):
        ufunc.at(a[::-1], PICKS, b)
        return a * a

    return function


def with_parts(z, x):
    z.real[1:] = x[:-1] * z.imag[1:]
    z.imag = x
    return z * z


def with_mask(a, b):
    fr.multiply(a, b, out=a, where=b > 0)
    a[a > 0.5] = b[a > 0.5] ** 2
    a[a < -1] = b[0]
    fr.add(b[1:], 1, out=a[1:], where=a[:-1] > 0)
    return a


def sparse(data):
    return fr.sparse.csr_array((data, SPARSE.indices, SPARSE.indptr), SPARSE.shape)


def definite(a):
    return a @ a.conj().mT + fr.eye(a.shape[-1]) + fr.tril(a, -1) / 9


CASES = {
    "broadcast": (lambda a, b: a[:, :, None] * b + a.sum(), M, N),
    "views": (lambda a: a[::-1, 1::2].T * a[:, :3].T + a.diagonal()[1:, None], M),
    "windows": (lambda a: fr.lib.stride_tricks.sliding_window_view(a, (2, 3)) ** 2, M),
    "long windows": (
        lambda a: fr.lib.stride_tricks.sliding_window_view(a, 130).sum(0) ** 2,
        normal(rng, 300),
    ),
    "sums": (lambda a: (a.sum((0, 2)), a.mean(1), a.var(), a.std(-1)), T),
    "extremes": (lambda a: (a.max(1), a.min(), fr.ptp(a, 0)), T),
    "product": (lambda a: (a.prod(1), a.prod((0, 2))), T),
    "product of zeros": (lambda a: (a.prod(1), fr.cumprod(a, 1)), [[0, 2, 3.0], [0, 0, 4]]),
    "complex product": (lambda z: (z.prod(), z.var(), z.max()), Z),
    "join": (lambda a, b: fr.concatenate([a, b * b, a]), V, W),
    "long join": (lambda a: fr.stack([a * k for k in range(12)], 1) ** 2, V),
    "list": (lambda a: fr.array([[a[0], 1], [a[1] * a[2], a[0]]]), V),
    "roll": (lambda a: fr.roll(a, (1, -2), (0, 1)) * a, M),
    **{
        f"pad {mode}": (lambda a, mode=mode: fr.pad(a, ((1, 2), (9, 3)), mode) ** 2, M)
        for mode in ("constant", "edge", "wrap", "reflect", "symmetric", "mean", "linear_ramp")
    },
    "tile": (lambda a: (fr.tile(a, 2) ** 2, fr.repeat(a, [1, 0, 2, 3], 0), fr.kron(a, a)), M),
    "gather": (lambda a: (a[:, PICKS[:3]] ** 2, a[[0, 1, 0], [2, 2, 2]], a[[1, 1]]), M),
    "write slice": (written(np.s_[1:3, ::-2]), M, V[:3]),
    "write element": (written((2, 1), fr.multiply), M, 0.7),
    "write overlap": (lambda a: written(np.s_[1:])(a, a[:-1]), V),
    "scatter": (written(PICKS), V, W[:5]),
    "scatter rows": (written(np.s_[:, [4, 1]], fr.add), M, N[:4, :2]),
    "add.at": (added_at(fr.add), V, W[:5]),
    "subtract.at": (added_at(fr.subtract), V, W[:5]),
    "bincount": (lambda w: fr.bincount(PICKS % 7, w) ** 2, V[:5]),
    "masks": (with_mask, V, W),
    "choices": (lambda a, b: (fr.where(a > b, a * b, b), a.clip(-0.5, abs(b))), V, W),
    "parts": (with_parts, Z, V),
    "complex": (lambda z, x: (abs(z) * x, fr.angle(z), z.conj() * z.imag, z.view(float)), Z, V),
    "as complex": (lambda a: (a.view(complex) ** 2, a.astype(complex) * 1j), M),
    "sort": (lambda a: (fr.sort(a, 0) ** 2, fr.topk(a, 2).values, fr.median(a, 1)), M),
    "quantile": (lambda a: fr.quantile(a, [0.3, 0.9]) ** 2, V),
    "scans": (lambda a: (fr.cumsum(a * a, 1), fr.cumprod(a, 0), fr.maximum.accumulate(a, 1)), M),
    "log scan": (lambda a: (fr.logaddexp.accumulate(a), fr.logaddexp.reduce(a)), V),
    "scan by key": (lambda a: fr.scan_by_key([1, 1, 1, 2, 0, 0, 0], a) ** 2, V),
    "reduceat": (lambda a: fr.add.reduceat(a, [0, 2, 5]) ** 2, V),
    "differences": (lambda a: (fr.diff(a, 2), fr.trapezoid(a * a), *fr.gradient(a)), M),
    "interp": (lambda x, y: fr.interp(x, fr.linspace(-1, 1, 7), y), V, W),
    "statistics": (lambda a: (fr.cov(a), fr.corrcoef(a), fr.nanmean(a, 0)), M),
    "polyval": (fr.polyval, V[:4], W),
    "matmul": (fr.matmul, M, N),
    "transposed matmul": (lambda a, b: (b.T @ a.T, a[:, 1:] @ b[1:], a @ b[:, 0]), M, N),
    "stacked matmul": (lambda a, b: (a @ b, b.T @ a.mT, a @ a.mT), T, N),
    "complex matmul": (fr.matmul, ZM, N),
    "einsum": (lambda a, b: (fr.einsum("bij,jk->kb", a, b), fr.einsum("bii", a[..., 1:])), T, N),
    "solve": (la.solve, S, N),
    "complex solve": (lambda a, b: (la.solve(a, b), la.inv(a)), ZS, Z[:5]),
    "stacked inv": (la.inv, T[..., :5]),
    "det": (lambda a: (la.det(a), *la.slogdet(a)), S),
    "complex det": (lambda a: (la.det(a), *la.slogdet(a)), ZS),
    "cholesky": (lambda a: (la.cholesky(definite(a)), la.cholesky(definite(a), upper=True)), ZS),
    **{
        f"triangular {trans}": (
            lambda a, b, trans=trans: la.solve_triangular(a + 3, b, trans, trans == 1, trans == 2),
            ZS,
            Z[:5],
        )
        for trans in range(3)
    },
    "eigh": (lambda a: (*la.eigh(a), la.eigvalsh(a, "U")), S),
    "complex eigh": (lambda a: (la.eigh(a)[0], abs(la.eigh(a, "U")[1])), ZS),
    "eigvals": (lambda a: (la.eigvals(a), la.eig(a)[0]), ZS),
    "svd": (lambda a: (*la.svd(a, False), *la.svd(a.T, False), la.svdvals(a)), M),
    "full svd": (lambda a: la.svd(a).Vh[:4], M),
    "complex svd": (lambda a: (la.pinv(a), la.pinv(a.T), la.norm(a, "nuc")), ZM),
    "qr": (lambda a: (*la.qr(a), la.qr(a, "r")), ZM.T),
    "lstsq": (lambda a, b: la.lstsq(a, b)[0], N, V[:6]),
    "norms": (lambda a: (la.norm(a), la.norm(a, 1), la.norm(a, 3, 0), la.norm(a, 2)), M),
    "expm": (la.expm, S),
    "fft": (lambda z: (fr.fft.fft(z, 8), fr.fft.ifft2(z, norm="ortho")), ZM),
    "real fft": (
        lambda a: (fr.fft.fft(a), fr.fft.rfft2(a), fr.fft.rfft(a, 5, 0, "forward")),
        M,
    ),
    "irfft": (lambda z: (fr.fft.irfft(z), fr.fft.irfft2(z, (4, 9), norm="ortho")), ZM),
    "dct": (lambda a: (fr.fft.dct(a), fr.fft.idstn(a, 3, norm="ortho")), M),
    **{
        f"convolve {mode}": (lambda a, b, mode=mode: fr.convolve(a, b, mode), Z, V[:4])
        for mode in ("full", "same", "valid")
    },
    **{
        f"convolve2d {mode}": (lambda a, b, m=mode: fr.signal.convolve2d(a, b, m), PICTURE, M[:3])
        for mode in ("full", "same", "valid")
    },
    "fftconvolve": (fr.signal.fftconvolve, V, W[:3]),
    "conv2d": (
        lambda x, w, b: fr.nn.conv2d(x, w, b, stride=2, padding=1),
        T[None],
        normal(rng, (3, 2, 3, 2)),
        V[:3],
    ),
    "filters": (
        lambda a: (
            im.gaussian_filter(a, 1.2),
            im.sobel(a, 0, mode="constant", cval=2),
            im.uniform_filter(a, 4, mode="wrap"),
            im.convolve(a, M[:3, :2], mode="mirror"),
        ),
        PICTURE,
    ),
    "filter weights": (
        lambda a, w: (im.convolve(a, w, origin=(0, 1)), im.correlate1d(a, w[0], 0, mode="nearest")),
        PICTURE,
        M,
    ),
    "zoom": (lambda a: (im.zoom(a, 1.4), im.shift(a, (0.3, -1.6), order=1)), PICTURE),
    "rotate": (lambda a: (im.rotate(a, 25, order=1), im.rotate(a, 70, mode="reflect")), PICTURE),
    **{
        f"map_coordinates {mode}": (
            lambda a, at, m=mode, n=order: im.map_coordinates(a, at * 6 + 3, order=n, mode=m),
            PICTURE,
            T,
        )
        for mode, order in [("constant", 1), ("mirror", 3), ("reflect", 2), ("grid-constant", 1)]
    },
    "sparse": (lambda d, x: (sparse(d) @ x, x[:5] @ sparse(d)), SPARSE.data, V),
    "sparse matrices": (
        lambda d, x: (sparse(d) @ x, (sparse(d) @ sparse(d).T).toarray()),
        SPARSE.data,
        PICTURE[:7, :3],
    ),
    "softmax": (lambda a: (fr.special.softmax(a, 1), fr.special.logsumexp(a, 0)), M),
}
DEPEND_ON_DATA = ("masks", "sparse", "sparse matrices", "bincount", "lstsq", "expm")
ON_EVERY_DEVICE = (
    "views", "extremes", "pad reflect", "gather", "write slice", "scatter", "add.at", "parts",
    "sort", "scans", "stacked matmul", "solve", "eigh", "real fft", "irfft", "convolve same",
    "map_coordinates mirror", "sparse",
)  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(scripted, name):
    check(*CASES[name], order=1 if name == "eigvals" else 2)


@pytest.mark.parametrize("name", ON_EVERY_DEVICE)
def test_compiled(device, name):
    check(*CASES[name])


@pytest.mark.parametrize("name", [name for name in CASES if name not in DEPEND_ON_DATA])
def test_within_and_around_vmap(quick, name):
    function, *args = CASES[name]
    args = [np.asarray(each) for each in args]
    number, every = as_number(function, args, rng), tuple(range(len(args)))
    stacks = [np.stack([x, x * 0.9]) for x in args]
    each = [fr.grad(number, every)(*(x[item] for x in stacks)) for item in range(2)]
    outside = fr.vmap(fr.grad(number, every))(*stacks)
    inside = fr.grad(lambda *given: fr.vmap(number)(*given).sum(), every)(*stacks)
    for at in every:
        wanted = np.stack([gradients[at] for gradients in each])
        np.testing.assert_allclose(outside[at], wanted, 1e-8, 1e-9)
        np.testing.assert_allclose(inside[at], wanted, 1e-8, 1e-9)


def operands_for(name, count):
    values = np.random.default_rng(1).uniform(0.1, 0.9, (count, 5))
    return values + (name == "arccosh")


def test_every_operation_that_gives_floats_has_a_rule():
    exact = ("is", "logical", "bitwise", "less", "greater", "left", "right")
    others = {name for name in OPS.keys() - op_rules._RULES.keys() if not name.startswith(exact)}
    assert others == {
        "equal", "not_equal", "signbit", "invert", "gcd", "lcm", "exponent", "sort_key",
        "normal_from_bits",
    }  # fmt: skip


SPECIAL_OPERANDS = {"where", "ldexp", "real", "imag", "stop_gradient", *op_rules.INCOMPLETE}


@pytest.mark.parametrize("name", sorted(op_rules._RULES.keys() - SPECIAL_OPERANDS))
def test_operations(quick, name):
    operands = operands_for(name, len(op_rules._RULES[name]))
    check(lambda *given: call(name, *given), *operands, order=2)
    if len(operands) == 2:
        check(lambda x: (call(name, x, 0.37), call(name, 0.37, x)), operands[0])
    if OPS[name].complex and name != "make_complex":
        check(lambda *given: call(name, *given), *(operands * Z[:5] * 2))
    if np.isfinite(call(name, *(fr.asarray(-3 * operands)))).all():
        check(lambda *given: call(name, *given), *(-3 * operands))


def test_operations_with_operands_that_are_constants(quick):
    special = fr.special
    check(lambda x: (special.gammainc(1.5, x), special.gammaincc(2, x), fr.ldexp(x, 3)), abs(V))
    check(lambda x: special.betainc(1.5, 2.5, x), abs(V) / 3, order=2)
