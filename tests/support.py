"""Inputs and comparisons that many tests use. NumPy is the oracle."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import fuseray as fr
from fuseray._array.cells import pending_nodes
from fuseray._graph.walk import Walk
from fuseray._runtime.registry import get_device
from fuseray._schedule.passes import Options, kernels

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
INTEGERS = [np.dtype(code) for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")]
FLOATS = [np.dtype(code) for code in ("f2", "f4", "f8")]
COMPLEXES = [np.dtype("c8"), np.dtype("c16")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEXES]


def sample(shape, dtype=np.float64, seed=0):
    """Return moderate random values."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(rng.integers(-99 * (dtype.kind == "i"), 100, shape)).astype(dtype)
    values = np.asarray(rng.standard_normal(shape))
    return np.asarray(
        values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values, dtype
    )


def edges(dtype):
    """Return the values at which an operation is most likely to go wrong."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        values = [0, 1, 2, 3, 7, bits - 1, bits, 100, high // 2 + 1, high - 1, high]
        return np.array(values + ([low, low + 1, -1, -2, -7] if low else []), dtype)
    if dtype.kind == "c":
        parts = [0.0, -0.0, 0.5, 1, -1, -2.5, np.inf, -np.inf, np.nan]
        return np.array([complex(a, b) for a in parts for b in parts], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 100, info.max]
    return np.array([*sizes, np.inf, *(-float(size) for size in sizes), -np.inf, np.nan], dtype)


def same(got, want, rtol=0.0, atol=0.0, signed_zeros=True):
    assert isinstance(got, fr.Array)
    device, got, want = got.device, np.asarray(got), np.asarray(want)
    if not device.supports(want.dtype) and want.dtype in ("f8", "c16"):
        # Single precision stands in, so the oracle's digits are more than the device can give.
        want = want.astype(np.complex64 if want.dtype.kind == "c" else np.float32)
        atol = max(atol, 1e-4 * abs(want[np.isfinite(want)]).max(initial=0))
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if (rtol or atol) and want.dtype.kind in "fc":
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)
        return
    for part in (np.real, np.imag) if want.dtype.kind == "c" else (np.asarray,):
        np.testing.assert_array_equal(part(got), part(want))
        if signed_zeros and want.dtype.kind in "fc":
            zero = part(want) == 0
            np.testing.assert_array_equal(np.signbit(part(got))[zero], np.signbit(part(want))[zero])


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def agree(program, *inputs, **tolerance):
    """Run `program(module, *arrays)` with NumPy and with fuseray, and compare what it returns."""
    with np.errstate(all="ignore"):
        wanted = listed(program(np, *(np.array(each) for each in inputs)))
    results = listed(program(fr, *(fr.array(each) for each in inputs)))
    fr.eval(results)
    for position, (got, want) in enumerate(zip(results, wanted, strict=True)):
        try:
            same(got, want, **tolerance)
        except AssertionError as error:
            error.add_note(f"in result {position}")
            raise


def pending(host):
    """Return an array of these values that has not been computed yet."""
    return fr.array(host).copy()


def strided(host):
    """Return a view of these values that skips elements and runs backwards."""
    host = np.asarray(host)
    return fr.array(np.repeat(host[..., ::-1], 2, axis=-1))[..., ::-2]


def agree_in_every_form(program, *inputs, **tolerance):
    """Like `agree`, with the inputs stored, pending and strided."""
    for form in (fr.array, pending, strided):

        def prepared(xp, *arrays, form=form):
            return program(xp, *(arrays if xp is np else map(form, inputs)))

        agree(prepared, *inputs, **tolerance)


def is_flushed(dtype):
    """Tell whether the device under test takes the subnormal numbers of a dtype for zero."""
    return dtype == np.float32 and not get_device().keeps_subnormals


def ulp_error(got, exact, scale=None):
    """Return the distance from wider `exact` values, in last places of them or of `scale`."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        size = np.abs(exact) if scale is None else scale
        least = info.tiny / info.eps if is_flushed(got.dtype) else info.tiny
        last_place = np.ldexp(
            np.longdouble(info.eps), np.frexp(np.clip(size, least, info.max))[1] - 1
        )
        rounded = exact.astype(got.dtype)
        matches = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
        error = np.abs(got.astype(exact.dtype) - exact) / last_place
    return np.where(np.isfinite(error), error, np.where(matches, 0, np.inf))


def held_bytes():
    """Return the memory in use and cached, which a garbage collection leaves as it is."""
    return sum(fr.memory.stats()[:2])


def run_python(code, *arguments, check=True, **environment):
    """Run code, or a script, in a new interpreter."""
    command = [str(code)] if isinstance(code, Path) else ["-c", textwrap.dedent(code)]
    settings = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    finished = subprocess.run(
        [sys.executable, *command, *map(str, arguments)],
        env=settings,
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert not check or finished.returncode == 0, finished.stdout + finished.stderr
    return finished


def planned_kernels(arrays, target, argument_bytes=4096):
    """Return the kernels that a device with that target would get for some pending arrays."""
    (graph := Walk(pending_nodes(arrays))).forget()
    return kernels(graph.copied(), graph.target_count, target, argument_bytes, Options())[0]
