"""Kernels compile for hardware that is not here, with the real compilers."""

import os
import platform
from contextlib import suppress

import numpy as np
import pytest
from awkward import blur_thrice, swap_colours
from support import DTYPES, edges, listed, planned_kernels, same, sample
from workloads import WORKLOADS, heat, softmax

import fuseray as fr
from fuseray._codegen.ir import Target
from fuseray._graph.ops import OPS
from fuseray._runtime.cpu import llvm
from fuseray._runtime.cpu.device import CpuDevice
from fuseray._runtime.cuda.target import CudaTarget, choose_target

PROCESSORS = {
    "avx512": llvm.Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f,+f16c"),
    "aarch64": llvm.Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
    "apple": llvm.Processor("arm64-apple-macosx14.0.0", "apple-m1", "+neon"),
}


def every_op(dtype):
    x = fr.array(sample(100, dtype))
    for name in OPS:
        # The special functions convert any other dtype to one of these two.
        function = getattr(fr.special if dtype.char in "fd" else None, name, None)
        function = function or getattr(fr, name, None)
        if isinstance(function, fr.ufunc):
            # Which dtypes an operation refuses is tested with its values.
            with suppress(TypeError):
                yield function(
                    *[x, x * x > 9 if "power" in name and dtype.kind == "i" else x, x][
                        : function.nin
                    ]
                )


def every_schedule(dtype):
    x = fr.array(sample((40, 50), dtype))
    yield [x.sum(0), x.argmax(0), x.prod(0)]
    yield [x.sum(1), x.argmin(1), x.prod(1), x.any(1)]
    yield x == x.max(1, keepdims=True)
    yield fr.pad(fr.roll(x, 1, 1), 1)[fr.arange(9), ::2].astype(np.float16)


def workloads():
    for function, inputs in WORKLOADS.values():
        arrays = [
            each[:64, :64] if each.ndim == 2 else each[:64]
            for each in inputs(np.random.default_rng(0), 1)
        ]
        yield function(fr, *map(fr.array, arrays))
    yield fr.arange(2**33).reshape(2**13, -1).T.reshape(-1).sum()


def layouts():
    yield heat(fr, fr.empty((512, 512), "f4"))
    yield blur_thrice(fr, fr.empty((700, 511), "c8"))
    yield swap_colours(fr, fr.empty((200, 200, 3), "u1"))
    yield softmax(fr, fr.empty((5000, 10), "f2"))


FAMILIES = {
    "layouts": layouts,
    "workloads": workloads,
    **{
        f"ops-{d}": lambda d=d: [list(every_op(np.dtype(d)))]
        for d in ("?", "i1", "u8", "f2", "f4", "f8", "c8")
    },
    **{
        f"schedules-{d}": lambda d=d: every_schedule(np.dtype(d))
        for d in ("?", "i2", "f2", "f4", "c16")
    },
}


def algorithms():
    x, order = fr.empty(70_000, "f4"), fr.empty(70_000, "i2")
    fr.eval(
        fr.argsort(x), fr.sort(order), fr.cumprod(x), fr.cumsum(order.reshape(-1, 70), 0),
        fr.histogram(x, 9, (0, 1))[0], fr.searchsorted(x, x), fr.scan_by_key(order, x),
        fr.topk(x, 9), fr.random.default_rng(0).standard_normal(9), fr.flatnonzero(order),
    )  # fmt: skip
    fr.add.at(x, order, 1.0)
    x[order] = x


class Recorder(CpuDevice):
    """Keeps the source of every kernel for another target, and runs none."""

    def __init__(self, target):
        super().__init__()
        self.name, self.target, self.sources = f"recorder {id(self)}", target, {}
        self.language, self.is_gpu = target.language, target.is_gpu
        self.groups_can_wait = target.language == "cuda"

    def code_options(self):
        return {"vector_bytes": self.target.vector_bytes}

    def kernels(self, named_sources):
        self.sources.update((source, None) for _, source in named_sources)
        return [None] * len(named_sources)

    def launch(self, *arguments):
        pass

    def copy_out(self, host, pointer):
        host[:] = np.arange(host.size) == 0


def sources(family, target):
    if family == "algorithms":
        with fr.default_device(Recorder(target)) as recorder:
            algorithms()
        return list(recorder.sources)
    found = {}
    for results in FAMILIES[family]():
        planned = planned_kernels(listed(results), target)
        found |= dict.fromkeys(kernel.program.source for kernel in planned)
    assert found
    return list(found)


@pytest.mark.parametrize("family", [*FAMILIES, "algorithms"])
@pytest.mark.parametrize("name", PROCESSORS)
def test_llvm_compiles_for_other_processors(cpu, name, family):
    processor = PROCESSORS[name]
    target = Target("llvm", **processor.code_options())
    for source in sources(family, target):
        code = llvm.compile_for(processor, source)
        assert code[:4] in (b"\x7fELF", b"\xcf\xfa\xed\xfe")
        # Conversions of float16 must not call into a compiler's run-time library.
        assert b"hf2" not in code and b"hfsf" not in code


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")
def test_a_processor_without_avx_fma_or_float16(monkeypatch):
    oldest = llvm.Processor(llvm.host().triple, "x86-64", "")
    monkeypatch.setattr(llvm, "host", lambda: oldest)
    plain = CpuDevice()
    plain.name = "plain x86-64"
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    singles = np.concatenate(
        [edges(np.dtype("f4")), sample(9999, "f4") * 10.0 ** (np.arange(9999) % 14 - 8)]
    ).astype("f4")
    with fr.default_device(plain), np.errstate(all="ignore"):
        same(fr.array(halves).astype("f4"), halves.astype("f4"))
        same(fr.array(halves) * 1.5, halves * 1.5)
        same(fr.array(singles).astype("f2"), singles.astype("f2"))
        same(fr.sin(fr.floor(singles)), np.sin(np.floor(singles)), rtol=4e-7)


@pytest.fixture
def nvrtc():
    if "nvrtc" not in os.environ.get("FUSERAY_REQUIRE", ""):
        pytest.importorskip("cuda.bindings", reason="NVRTC is not installed")
    from fuseray._runtime.cuda import nvrtc

    return nvrtc


@pytest.mark.parametrize("family", [*FAMILIES, "algorithms"])
def test_nvrtc_compiles_for_sm_86(cpu, nvrtc, family):
    target = choose_target((8, 6), nvrtc.architectures(), nvrtc.version(), nvrtc.version())
    assert str(target) == "sm_86"
    for source in sources(family, Target("cuda")):
        assert nvrtc.compile_for(target, source)[:4] == b"\x7fELF"


def test_nvrtc_compiles_for_its_oldest_gpu(cpu, nvrtc):
    oldest = CudaTarget(min(nvrtc.architectures()), is_ptx=False)
    for source in sources("schedules-f2", Target("cuda")):
        assert nvrtc.compile_for(oldest, source)[:4] == b"\x7fELF"


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ptx_moves_16_bytes_at_once_and_does_not_contract(cpu, nvrtc, dtype):
    x = fr.array(sample(100, dtype))
    (kernel,) = planned_kernels([x * x + x], Target("cuda"))
    ptx = nvrtc.compile_for(CudaTarget(80, is_ptx=True), kernel.program.source).decode()
    for access in ("ld", "st"):
        lines = [
            line for line in ptx.splitlines() if f"\t{access}." in line and ".param" not in line
        ]
        assert any(
            wide in line
            for line in lines
            for wide in ("v4.b32", "v4.u32", "v4.f32", "v2.b64", "v2.u64", "v2.f64")
        )
    # A complex product asks for its fused multiply-adds.
    assert ("fma." in ptx) == (dtype.kind == "c") and "ftz" not in ptx
