"""Programs that were written for NumPy give its results."""

import numpy as np
import pytest
from drop_in import results
from programs import KINDS

import fuseray as fr

PROGRAMS = [each for programs in KINDS.values() for each in programs]


@pytest.mark.many_kernels
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda each: each.__name__)
def test_a_program_gives_numpys_results(backend, program):
    # With default settings, the larger size mixes NumPy's small work with kernels.
    scale = 0.02 if not backend.eager_below else 0.2 if program in KINDS["whole arrays"] else 0.8
    for got, want in zip(results(program, fr, scale), results(program, np, scale), strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-12)
