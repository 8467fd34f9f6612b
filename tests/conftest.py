import os
import re
from contextlib import suppress

import pytest

import fuseray as fr
from fuseray._array import stencil_writes
from fuseray._execute import compile_budget
from fuseray._runtime.base import UnavailableError
from fuseray._runtime.cpu.device import EAGER_BELOW
from fuseray._runtime.registry import BACK_ENDS, get_device
from fuseray._schedule import stencil_pipelining

TESTED = os.environ.get("FUSERAY_TEST_DEVICES", ",".join(BACK_ENDS)).split(",")
REQUIRED = os.environ.get("FUSERAY_REQUIRE", "").split(",")


def opencl_is_a_gpu():
    with suppress(ImportError, UnavailableError):
        from fuseray._runtime.opencl import device

        return device.first_is_gpu()
    return False


def pytest_collection_modifyitems(config, items):
    """OpenCL on a CPU compiles slowly, so it gets the first case of each test, unless asked for."""
    if "opencl" not in TESTED or TESTED == ["opencl"] or opencl_is_a_gpu():
        return
    firsts, left_out = {}, set()
    for item in items:
        cases = item.callspec.params if hasattr(item, "callspec") else {}
        if "opencl" in (cases.get("device"), cases.get("backend"), cases.get("gpu")):
            is_first = firsts.setdefault(item.function, item) is item
            if not is_first or item.get_closest_marker("many_kernels"):
                left_out.add(item)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """On a driver without float64 or 64-bit atomics, skip the tests that it refuses for that."""
    try:
        return (yield)
    except (TypeError, AssertionError) as error:
        lack = re.search(
            "(?<=opencl |device )has no float64|has no 64-bit atomic operations", str(error)
        )
        # The sample of kernels must run on any device.
        if lack is None or "platforms/" in item.nodeid:
            raise
        pytest.skip(f"the OpenCL device {lack[0]}")


def open_or_skip(name):
    try:
        return get_device(name)
    except UnavailableError as error:
        (pytest.fail if name in REQUIRED else pytest.skip)(str(error))


@pytest.fixture(autouse=True)
def full_compile_budget():
    """A run of all tests is a program whose graphs never come back, which no single test is."""
    for budget in (compile_budget.for_long_graphs, compile_budget.for_short_graphs):
        budget.credit = budget.limit


@pytest.fixture(params=TESTED)
def device(request):
    """Run the test on each device in turn, as the default one."""
    with fr.default_device(open_or_skip(request.param)) as chosen:
        yield chosen


@pytest.fixture(params=[each for each in TESTED if each != "cpu"])
def gpu(request):
    """Like `device`, without the CPU."""
    with fr.default_device(open_or_skip(request.param)) as chosen:
        yield chosen


@pytest.fixture(params=[*TESTED, "numpy"])
def backend(request, monkeypatch):
    """Like `device`, and once more on the CPU with small work going to NumPy, as by default."""
    chosen = open_or_skip("cpu" if request.param == "numpy" else request.param)
    if request.param == "numpy":
        monkeypatch.setattr(chosen, "eager_below", EAGER_BELOW)
    with fr.default_device(chosen):
        yield chosen


@pytest.fixture
def float64(device):
    """For results that are exact only if the device can work them out in float64."""
    if not device.has_float64:
        pytest.skip("the device has no float64")


@pytest.fixture
def small_grids(monkeypatch):
    """Let the steps of a stencil share kernels however small its grid is."""
    limits = {
        (kind, rank): each._replace(least_size=0, least_columns=64 if rank == 2 else 32)
        for (kind, rank), each in stencil_pipelining.LIMITS.items()
    }
    monkeypatch.setattr(stencil_pipelining, "LIMITS", limits)
    monkeypatch.setattr(stencil_writes, "LEAST_CPU_BYTES", 0)


@pytest.fixture
def cuda():
    with fr.default_device(open_or_skip("cuda")) as chosen:
        yield chosen


@pytest.fixture
def opencl():
    with fr.default_device(open_or_skip("opencl")) as chosen:
        yield chosen


@pytest.fixture
def cpu():
    with fr.default_device("cpu") as chosen:
        yield chosen
