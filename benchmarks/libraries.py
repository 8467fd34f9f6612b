"""Time linear algebra, FFT and sparse work beside NumPy and SciPy on the CPU, or CuPy on a GPU."""

import argparse
import functools

import numpy as np
import scipy.fft
import scipy.sparse.linalg
from timing import median_seconds, milliseconds, print_head, print_row

import fuseray as fr

SIDE, GRID = 4096, 1024


def stencil(xp, p):
    padded = xp.pad(p, 1)
    return 4 * p - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]


def conjugate_gradients(xp, multiply, b):
    x, r, p = xp.zeros_like(b), b, b
    size = xp.vdot(r, r)
    for _ in range(100):
        q = multiply(p)
        alpha = size / xp.vdot(p, q)
        x, r = x + alpha * p, r - alpha * q
        size, before = xp.vdot(r, r), size
        p = r + size / before * p
    return x


def jobs(xp, fft, sparse):
    rng = np.random.default_rng(0)
    a, b = (xp.asarray(rng.standard_normal((SIDE, SIDE), np.float32)) for _ in range(2))
    heavy, side = a + 3 * SIDE**0.5 * xp.eye(SIDE, dtype=a.dtype), b[0].copy()
    waves = a + 1j * b
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(GRID, GRID))
    csr = getattr(sparse, "csr_array", None) or sparse.csr_matrix
    laplacian = csr(scipy.sparse.kronsum(line, line).tocsr())
    source = xp.asarray(rng.standard_normal((GRID, GRID)))
    flat = source.ravel()
    on_grid, compiled = functools.partial(stencil, xp), conjugate_gradients
    if xp is fr:
        fr.eval(heavy, side, waves)
        compiled = fr.jit(conjugate_gradients)
    return {
        "matmul, float32": lambda: a @ b,
        "solve, float32": lambda: xp.linalg.solve(heavy, side),
        "fft2, complex64": lambda: fft.fft2(waves),
        "SpMV, float64": lambda: laplacian @ flat,
        "100 CG steps, stencil": lambda: conjugate_gradients(xp, on_grid, source),
        "100 CG steps, sparse": lambda: conjugate_gradients(xp, laplacian.__matmul__, flat),
        "100 CG steps, stencil, jit": lambda: compiled(xp, on_grid, source),
        "100 CG steps, sparse, jit": lambda: compiled(xp, laplacian.__matmul__, flat),
        "100 steps of cg": lambda: sparse.linalg.cg(laplacian, flat, rtol=0, maxiter=100)[0],
    }


def finished(job):
    result = job()
    fr.eval(result)
    fr.synchronize()
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default=str(fr.ones(1).device))
    device = parser.parse_args().device
    fr.set_default_device(device)
    if device == "cpu":
        peer, theirs = "NumPy or SciPy", jobs(np, scipy.fft, scipy.sparse)
        to_host, wait = np.asarray, lambda: None
    else:
        import cupy
        import cupyx.scipy.sparse.linalg

        peer, theirs = "CuPy", jobs(cupy, cupy.fft, cupyx.scipy.sparse)
        to_host, wait = cupy.asnumpy, cupy.cuda.runtime.deviceSynchronize
    print_head("job", f"fuseray on {device}, ms", f"{peer}, ms", "speed-up")
    for name, job in jobs(fr, fr.fft, fr.sparse).items():
        got, want = np.asarray(job()), to_host(theirs[name]())
        assert np.linalg.norm(got - want) <= 1e-5 * np.linalg.norm(want), name
        mine = median_seconds(functools.partial(finished, job), at_least=3)
        other = median_seconds(lambda name=name: (theirs[name](), wait()), at_least=3)
        print_row(name, milliseconds(mine), milliseconds(other), f"{other / mine:.2f}")


if __name__ == "__main__":
    main()
