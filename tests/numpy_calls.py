"""A call, or several, of each function that NumPy has too, with every keyword that it accepts."""

import ast

import numpy as np
from support import sample

OPERANDS = {
    "a": sample((3, 4)),
    "b": sample((3, 4), seed=1),
    "c": sample((2, 3, 4), seed=2),
    "s": sample((3, 3), seed=3) + 4 * np.eye(3),
    "v": sample(6, seed=4),
    "w": abs(sample(6, seed=5)),
    "i": np.array([2, 0, 1, 2, 0, 0]),
    "m": sample((3, 4), bool),
}

CALLS = """
all(m, 1, keepdims=True); any(m, axis=0, where=m); allclose(a, b, 1, 2, True); angle(a, True)
append(a, b, 0); append(a, 1); arange(5); arange(7, 2, -2); arange(2, 9, 3, float); argmax(a, 1)
argmin(a, axis=0, keepdims=True); argsort(a, 0); argsort(i, kind="stable"); argsort(v, kind="quick")
argwhere(m); array(a); array(c, "f4", order="F", ndmin=4); array([a, b]); array_equal(a, b, True)
array_split(v, 4); array_split(a, [1, 3], 1); asanyarray(a); asarray(a, "f4"); asarray(a, order="F")
ascontiguousarray(a); asfortranarray(a); astype(a, "f4"); astype(a, a.dtype, copy=False)
atleast_1d(a); atleast_2d(v, a); atleast_3d(a); average(a, 1, abs(b), True, keepdims=True)
bincount(i, minlength=5); bincount(i, w); blackman(5); block([[a, b], [b, a]])
broadcast_arrays(a, c); broadcast_to(a, (2, 3, 4)); choose(i, [v, w, -v]); clip(a, 0, 1)
choose(i, [v, w], mode="wrap"); clip(a, max=0); column_stack([v, w]); compress(m[0], a, 1)
concatenate([a, b], 1, dtype="f4"); concatenate([a, v], None); convolve(v, w[:3], "same"); copy(c)
copy(a, "F"); corrcoef(a, b); correlate(v, w[:2], "full"); count_nonzero(m, 1, keepdims=True)
convolve(v, w[:3], 2); convolve(v, w[:3], 0); correlate(v, w[:2], 1)
cov(a, b, False, ddof=0); cov(a, fweights=i[:4] + 1, aweights=w[:4]); cross(s, s.T, 0, 1, 0)
cumprod(a, 1); cumsum(a); cumsum(i, 0, "f4"); cumulative_sum(a, axis=1, include_initial=True)
cumulative_prod(v); delete(a, 1, 1); delete(v, i); diag(a, 1); diag(v, 2); diag_indices(3, 3)
diagonal(c, 1, 2, 1); diff(a, 2, 1, prepend=0); diff(a, 0); digitize(v, [0, 1], True); divmod(a, 2)
dot(a, b.T); dot(v, w); dot(c, a.T); dot(a, 2); dstack([a, b]); einsum("ij,kj", a, b)
einsum("ij->ji", a); einsum("ii->i", s); einsum("ij->i", a, dtype=complex); expand_dims(a, 1)
extract(m, a); eye(3, 4, 1, int, "F"); eye(4, k=-1); flatnonzero(m); flip(a, 1); fliplr(a)
flipud(a); full((2, 3), 7, "f4", "F"); full_like(c, 2); full_like(a, b[0], order="F"); hamming(4)
geomspace(1, 8, 4, False); gradient(a, 2, axis=1, edge_order=2); gradient(v, w.cumsum())
hanning(6); hanning(1); histogram(v, 3, (0, 2), True, w); histogram(a, [0, 1, 2]); hsplit(a, 2)
histogram2d(v, w, 2); histogram_bin_edges(v, 3); histogramdd(a.T, 2); hstack([a, b]); identity(3)
imag(a); indices((2, 3)); indices((2, 3), "f4", True); inner(a, b); insert(a, 1, 5, 1)
insert(v, i, w); interp(v, w.cumsum(), v, 3, 4); interp(v, w, v, period=2); isclose(a, b, 1, 0)
intersect1d(i, [0, 2], return_indices=True); iscomplex(a); isin(i, [0, 1], invert=True); isreal(a)
isneginf(a); isposinf(a); ix_(i, i); kron(a, s); lexsort([v, i]); linspace(5, 1, 3, False, True)
linspace(v, 2, 3, dtype=int, axis=1); logspace(3, 0, 3, base=2); matmul(s, a); matmul(c, a.T)
matrix_transpose(c); matvec(c, a[0]); max(a, 1, initial=1); mean(a, 0, "f4", keepdims=True)
median(a, 1, keepdims=True); meshgrid(v, w, indexing="ij"); meshgrid(v, w, sparse=True, copy=False)
min(a, initial=0, where=m); modf(a); moveaxis(c, 0, 2); nan_to_num(a); nan_to_num(a, False)
nanargmax(a, 1); nanargmin(a); nancumprod(a, 1); nancumsum(a); nanmax(a, 1); nanmean(a, 1)
nanmedian(a, 0); nanmin(a); nanpercentile(a, 30, 1); nanprod(a, 0); nanquantile(a, 0.3)
nanstd(a, 1, ddof=1); nansum(a, 1); nanvar(a); nonzero(m); ones((2, 3), int, "F"); outer(v, w)
ones_like(c, shape=(3, 2, 2)); pad(a, 1); pad(a, ((1, 2), (0, 3)), "reflect", reflect_type="odd")
pad(v, 2, "mean", stat_length=2); pad(v, (1, 2), "linear_ramp", end_values=3); polyval([1, 2], a)
partition(v, 2)[2]; percentile(a, [30, 60], 1, method="lower"); polyfit(v, w, 2); prod(a, 1)
ptp(a, 1); quantile(a, 0.3, keepdims=True); ravel(a); ravel(c, "K"); ravel(c, "A"); real(a)
ravel_multi_index((i, i), (200, 3), order="F"); repeat(a, 100, 1); repeat(v, i); reshape(a, (2, 6))
reshape(c, (4, 6), order="F"); resize(a, (20, 20)); roll(a, 1, 1); roll(a, (1, 2), (0, 1))
rot90(a, 3); round(a, 1); searchsorted(w.cumsum(), v, "right"); select([m, ~m], [a, b], 3)
setdiff1d(i, [1]); setxor1d(i, [1, 5]); sinc(a); size(a, 1); sort(a, 0); sort(v, kind="heap")
split(a, 2, 1); squeeze(a[None], 0); stack([a, b], 1); std(a, 1, ddof=1); sum(a, 1, where=m)
sum(c, (0, 2), "f4", initial=2); swapaxes(c, 0, 2); take(a, i, 1); take(v, 7, mode="wrap")
take_along_axis(a, i[:3, None], 1); tensordot(c, a, 2); tensordot(a, b, (1, 1)); tile(a, (100, 2))
trace(a, 1); transpose(c, (1, 0, 2)); trapezoid(a, dx=2, axis=0); trapezoid(v, w); tri(3, 4, 1)
tril(a, 1); tril_indices(3, 0, 4); triu(a, 1); triu_indices(3, 1); union1d(i, [7]); unique_counts(i)
unique(i, True, True, True); unique(m, axis=1); unique_all(i); unravel_index(i, (200, 2), "F")
unstack(a, axis=1); unwrap(v * 4, period=2); vander(v, 3, True); var(a, 0, correction=1); vdot(a, b)
vecdot(a, b, axis=0); vecmat(s, a); vsplit(a, 3); vstack([a, b]); where(m); where(m, a, 0)
zeros((2, 3), "i2", "F"); zeros_like(c); zeros_like(a, int, "C"); zeros_like(a, order="A")
copyto(a, b, where=m); fill_diagonal(a, 7); place(a, m, v); put(a, i[:3], v); putmask(a, m, b)
put_along_axis(a, i[:3, None], 9, 1); apply_along_axis(lambda x: x[:2], 1, a)
linalg.cholesky(s @ s.T, upper=True); linalg.cond(s, 1); linalg.det(s); linalg.inv(s)
linalg.diagonal(c, offset=1); linalg.eigvalsh(s, "U"); linalg.lstsq(a.T, v[:4])[0]; linalg.pinv(a)
linalg.matrix_norm(a, ord=1); linalg.matrix_power(s, 3); linalg.matrix_power(s, 1); linalg.norm(v)
linalg.matrix_rank(a); linalg.multi_dot([s, s, a]); linalg.norm(a, 1, 1, True); linalg.slogdet(s)
linalg.solve(s, a); linalg.svdvals(a); linalg.trace(c, offset=1); linalg.vector_norm(a, ord=3)
fft.fft(a, 200, 0, "ortho"); fft.irfft(a, 5); fft.rfftn(c, (2, 5), (0, 2)); fft.hfft(v)
fft.fftfreq(200, 2); fft.rfftfreq(255); fft.fftshift(a, 1); fft.ifftshift(a); fft.ifft2(a)
lib.stride_tricks.sliding_window_view(a, 2, 1); lib.stride_tricks.as_strided(v, (2, 2))
r_[1:4, v, 2]; c_[v, w]; mgrid[5:1:-2, 0:1:3j]; ogrid[0:3, 1:5:2]; mgrid[4:1:-1]
"""
CALLS = [call for line in CALLS.strip().splitlines() for call in line.split("; ")]


class _WrapIntegers(ast.NodeTransformer):
    def visit_Constant(self, node):
        if type(node.value) is not int:
            return node
        return ast.Call(ast.Name("integer", ast.Load()), [node], [])

    def visit_UnaryOp(self, node):
        return node if isinstance(node.operand, ast.Constant) else self.generic_visit(node)


def run(call, xp, make, integer=int):
    """Return a call's result and its operands, which `make` turns into arrays of some kind."""
    tree = ast.fix_missing_locations(_WrapIntegers().visit(ast.parse("xp." + call, mode="eval")))
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    operands = {name: make(host.copy()) for name, host in OPERANDS.items() if name in names}
    return eval(compile(tree, call, "eval"), {"xp": xp, "integer": integer, **operands}), operands


def leaves(result):
    if isinstance(result, tuple | list):
        return [leaf for each in result for leaf in leaves(each)]
    return [] if result is None else [result]
