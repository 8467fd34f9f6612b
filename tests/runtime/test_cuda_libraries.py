"""NVIDIA's libraries load one by one when they are needed, and give back what they take."""

import gc
import sys
from collections import Counter

import numpy as np
import pytest
from support import run_python

import fuseray as fr
from fuseray._runtime import libraries

WORK = """
    import sys
    import fuseray as fr
    x = fr.eye(8) + 1
    WORK = {
        "plain": lambda: fr.sort(fr.exp(x)).sum(),
        "cufft": lambda: fr.fft.fft(x),
        "cusparse": lambda: fr.sparse.csr_array(x) @ x,
        "cublas": lambda: x @ x,
        "cusolver": lambda: fr.linalg.cholesky(x),
    }
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_only_the_library_that_is_needed_is_mapped(cuda):
    program = """
    for name in ("plain", "cufft"):
        WORK[name]().tolist()
        mapped = open("/proc/self/maps").read()
        print([each for each in WORK if f"/lib{each}" in mapped])
    """
    assert run_python(WORK + program, FUSERAY_DEVICE=cuda).stdout.split() == ["[]", "['cufft']"]


@pytest.mark.parametrize("hidden", ["cublas", "cusolver", "cufft", "cusparse"])
def test_a_missing_library_disables_only_its_own_functions(cuda, hidden):
    program = """
    from cuda import pathfinder
    load = pathfinder.load_nvidia_dynamic_lib

    def without(name):
        if name == sys.argv[1]:
            raise pathfinder.DynamicLibNotFoundError(f"no lib{name}")
        return load(name)

    pathfinder.load_nvidia_dynamic_lib = without
    for name, work in WORK.items():
        try:
            work().tolist()
        except RuntimeError as error:
            print(name, error)
    """
    (line,) = run_python(WORK + program, hidden, FUSERAY_DEVICE=cuda).stdout.splitlines()
    assert (
        line.startswith(hidden) and f'pip install nvmath-python "cuda-toolkit[{hidden}]==' in line
    )


@pytest.fixture
def alive(cuda, monkeypatch):
    """Count what each library has created and not destroyed."""
    from nvmath.bindings import cublas, cufft, cusolverDn, cusparse

    def counted(function, library, change):
        return lambda *args: (function(*args), counts.update({library: change}))[0]

    gc.collect()
    fr.memory.release()
    counts = Counter()
    for module in (cublas, cufft, cusolverDn, cusparse):
        for name in dir(module):
            if change := ("create" in name) - ("destroy" in name):
                library = module.__name__.rpartition(".")[2]
                monkeypatch.setattr(module, name, counted(getattr(module, name), library, change))
    return counts


def test_handles_plans_and_descriptors_are_freed(alive):
    x, in_use = fr.eye(8) + 1, fr.memory.stats().in_use
    matrix = fr.sparse.csr_array(x)
    fr.eval(
        x @ x, fr.linalg.inv(x), fr.fft.fft(x), matrix @ x, matrix.T @ x[0], (matrix @ matrix).data
    )
    assert len(+alive) == 4
    kept = alive["cusparse"]
    fr.eval(matrix @ x, matrix.T @ x[1])
    assert alive["cusparse"] == kept > 1
    del matrix, x
    assert alive["cusparse"] == 1
    fr.memory.release()
    assert not any(alive.values()) and fr.memory.stats().in_use <= in_use


def test_the_plan_cache_is_bounded(cuda, alive):
    for size, kept in ((3, 3), (0, 0), (16, 16)):
        fr.fft.set_plan_cache_size(size)
        for length in range(2, 22):
            assert np.isclose(complex(fr.fft.fft(fr.ones(length))[0]), length)
        assert alive["cufft"] == len(libraries.library(cuda, "fft").plans) == kept
