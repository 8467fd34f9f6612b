"""Time loops whose turns overlap give NumPy's bits, and other loops are found not to be such."""

import numpy as np
import pytest
from loop_programs import define, difference

import fuseray as fr
from fuseray._transforms.regions.tracing import pipelines

STEPS = {
    "b[1:-1] = a[:-2] + a[2:] / 3; a[1:-1, 1:] = b[2:, :-1] - b[:-2, 1:] / 7": True,
    "a[2:-1] += (a[:-3] - a[3:]) / 9; a[0] = a[1]; a[-1] = t; a[:, 0] = a[:, 2] * k[t]": True,
    "c = a.copy(); a[1:-1] = c[:-2] / 3 + c[2:] / 5; b += np.diff(a, axis=1)[:, :1]": True,
    "a *= 0.75; a += b": True,
    "a[1:] = a[:-1] / 3 + 1; a[0] = a[-2]": False,
    "a[::-1] += b / 3; b[1:] = a[:-1]": False,
    "a[1:] = a[:-1] / 3 + b[1:]; a[5, 1] += 1": False,
    "a[1:] = a[:-1] / 3 + a[4, 1]": False,
    "a[1:] = a[:-1] / 3; b += a[t]": False,
}


@pytest.mark.parametrize(("step", "is_pipeline"), STEPS.items())
def test_a_time_loop(step, is_pipeline, always, monkeypatch):
    verdicts, usual = [], pipelines.run_batches
    monkeypatch.setattr("fuseray._runtime.kernel_cache.stored", lambda key: None)
    monkeypatch.setattr(
        pipelines, "run_batches", lambda *a: verdicts.append(usual(*a)) or verdicts[-1]
    )
    text = f"def f(a, b, k):\n    for t in range(len(k)):\n        {step}"
    plain, compiled = define(text), fr.jit(define(text))
    for shape, overlaps in (((61, 13), False), ((61, 13), True), ((40, 5, 9), False)):
        results = []
        for function in (compiled, plain):
            whole = np.random.default_rng(0).random((2 * shape[0], *shape[1:]))
            function(
                whole[: shape[0]], whole[3 if overlaps else shape[0] :][: shape[0]], np.arange(7.0)
            )
            results.append(whole)
        assert difference(*results) is None
        assert (verdicts[-1:] == [True]) == is_pipeline or len(shape) == 3
