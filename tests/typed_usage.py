"""What a user's type checker infers. mypy reads this file, and nothing runs it."""

from typing import assert_type

import numpy as np

import fuseray as fr


def results_are_arrays(x: fr.Array) -> None:
    assert_type(fr.exp(-x * 2)[1:].mean(axis=0, keepdims=True) @ x.T, fr.Array)
    assert_type(fr.linspace(0, 1, 5, dtype=fr.float32), fr.Array)
    assert_type(fr.zeros_like(x), fr.Array)
    assert_type(fr.atleast_2d(x), fr.Array)
    assert_type(fr.unique(x, axis=0), fr.Array)
    assert_type(fr.average(x, weights=x), fr.Array)
    assert_type(fr.quantile(x, 0.5), fr.Array)
    assert_type(fr.loadtxt("x.csv"), fr.Array)
    assert_type(x.flat[2], fr.Array)
    assert_type(fr.random.normal(size=3), fr.Array)
    assert_type(fr.random.default_rng(0).integers(6), fr.Array)
    assert_type(fr.fft.fft(x), fr.Array)
    assert_type(fr.where(x > 0, [[1, 2]], 0.5), fr.Array)
    assert_type(fr.sum([x, x]), fr.Array)
    assert_type(fr.linalg.solve(np.eye(2), [1, 2]), fr.Array)


def wrong_arguments_are_found(x: fr.Array) -> None:
    fr.zeros_like(x, kind=float)  # type: ignore[call-arg]
    fr.random.normal(sigma=2)  # type: ignore[call-arg]
    x.max(axis="rows")  # type: ignore[arg-type]
    fr.sum({"a": 1})  # type: ignore[arg-type]
    fr.image.gaussian_filter(None, 2)  # type: ignore[arg-type]
    fr.no_such_function(x)  # type: ignore[attr-defined]
