"""NVIDIA's libraries load one by one when they are needed, and give back what they take."""

import gc
import os
import sys
from collections import Counter

import numpy as np
import pytest
from support import run_python, same, sample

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


@pytest.mark.parametrize("has_own", [False, True])
def test_the_callers_context_stays_current(cuda, has_own):
    program = """
    import ctypes, gc
    import numpy as np
    driver = ctypes.CDLL("nvcuda" if sys.platform == "win32" else "libcuda.so.1")

    def current():
        assert not driver.cuCtxGetCurrent(ctypes.byref(context := ctypes.c_void_p()))
        return context.value

    def on_a_stream():
        with fr.Stream() as stream:
            fr.memory.download(x + 1, fr.memory.pinned_empty(x.shape)).synchronize()
        return x

    own = ctypes.c_void_p()
    if sys.argv[1] == "True":
        assert not driver.cuCtxCreate_v2(ctypes.byref(own), 0, 0)
    wanted = {"cublas": np.array(x) @ np.array(x), "cusolver": np.linalg.cholesky(np.array(x))}
    for name, work in (WORK | {"stream": on_a_stream, "dlpack": lambda: fr.from_dlpack(x)}).items():
        result = np.array(work())
        assert current() == own.value and np.allclose(result, wanted.get(name, result)), name
    fr.info(), gc.collect(), fr.memory.release()
    assert current() == own.value
    """
    run_python(WORK + program, has_own, FUSERAY_DEVICE=cuda)


@pytest.mark.parametrize("name", ["eigh", "svd", "inv", "cholesky"])
@pytest.mark.parametrize("shape", [(20_000, 3, 3), (700, 40, 40)])
def test_a_stack_is_factorised_in_bounded_memory(cuda, monkeypatch, name, shape):
    a = sample(shape)
    a = a @ a.mT + np.eye(shape[-1])
    monkeypatch.setattr(cuda.pool, "_peak", before := fr.memory.stats().in_use)
    got, want = (getattr(xp.linalg, name)(xp.asarray(a)) for xp in (fr, np))
    part = {"eigh": 0, "svd": 1}.get(name, ...)
    same(got[part], want[part], rtol=1e-9, atol=1e-11)
    assert fr.memory.stats().peak - before < (128 << 20) + 10 * a.nbytes


@pytest.mark.skipif("FUSERAY_HUGE" not in os.environ, reason="FUSERAY_HUGE is not set")
def test_the_libraries_get_the_memory_that_the_pool_has_cached(cuda):
    """It fills the GPU, so nothing else may run there meanwhile."""
    program = """
    from cuda.bindings import driver

    def take_all_that_is_free():
        held, size = [], 1 << 37
        with x.device.context:
            while size >= 1 << 16:
                status, address = driver.cuMemAlloc(size)
                held += [] if status else [address]
                size >>= bool(status)
        return held

    for name, work in WORK.items():
        fr.eval(fr.ones(2 << 30, "u1") + 1)
        fr.synchronize()
        held = take_all_that_is_free()
        assert fr.memory.stats().cached >= 2 << 30
        work().tolist()
        with x.device.context:
            assert not any(driver.cuMemFree(address)[0] for address in held)
    """
    run_python(WORK + program, FUSERAY_DEVICE=cuda)
