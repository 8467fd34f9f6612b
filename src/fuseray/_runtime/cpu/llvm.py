"""Compile LLVM assembly to machine code and load it. Importing this module loads LLVM."""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as binding

from .. import kernel_cache
from ..forks import llvm_lock

binding.initialize_all_targets()
binding.initialize_all_asmprinters()

VERSION = f"LLVM {'.'.join(map(str, binding.llvm_version_info))}, llvmlite {llvmlite.__version__}"
OPTIONS = {"opt": 2, "reloc": "pic", "jit": True}
_LIBRARIES_A_LINKER = 128
_library_numbers = itertools.count()


class Processor(NamedTuple):
    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return "+" + feature in self.features.split(",")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def masks_from(self) -> int:
        return 1 if self.has("avx512bw") else 4 if self.has("avx") else 16

    @property
    def is_linked_together(self) -> bool:
        """Tell whether JITLink is used, which maps code and its constants together.

        The older linker maps each section by itself, so large arrays may come between them.
        AArch64's code reaches only 4 GiB, and x86's needs a further instruction for each constant.
        """
        is_arm = self.triple.startswith(("aarch64", "arm64")) and "windows" not in self.triple
        return is_arm or (self.triple.startswith("x86_64") and "linux" in self.triple)

    def code_options(self) -> dict[str, Any]:
        names = "vector_bytes", "converts_half", "masks_from"
        options = {name: getattr(self, name) for name in names}
        return options | ({"streams_from": 0.75 * _last_cache_bytes()} if self.has("sse2") else {})

    @property
    def converts_half(self) -> bool:
        return self.has("f16c") or self.triple.startswith(("aarch64", "arm64"))


def _last_cache_bytes() -> int:
    try:
        with open("/sys/devices/system/cpu/cpu0/cache/index3/size") as size:
            return int(size.read().rstrip("K\n")) << 10
    except (OSError, ValueError):
        return 32 << 20


@functools.cache
def host() -> Processor:
    features = binding.get_host_cpu_features().flatten()
    if "+avx2" in features:
        # On many processors a gather is slower than the plain loads that it stands for.
        features += ",+prefer-no-gather"
    return Processor(binding.get_process_triple(), binding.get_host_cpu_name(), features)


def _options(processor: Processor) -> dict[str, Any]:
    is_near = processor.is_linked_together and processor.triple.startswith("x86_64")
    return OPTIONS | ({"codemodel": "small"} if is_near else {})


@functools.cache
def _machine(processor: Processor) -> Any:
    return binding.Target.from_triple(processor.triple).create_target_machine(
        cpu=processor.name, features=processor.features, **_options(processor)
    )


def compile_for(processor: Processor, source: str) -> bytes:
    with llvm_lock:
        return _compile(processor, source)


def _compile(processor: Processor, source: str) -> bytes:
    machine = _machine(processor)
    head = f'target triple = "{processor.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    with binding.parse_assembly(head + source) as module:
        module.verify()
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = True
        builder = binding.create_pass_builder(machine, options)
        if source.startswith("; optimise"):
            passes = builder.getModulePassManager()
        else:
            # Fused kernels arrive vectorised, shared and hoisted. Only their variables need work.
            passes = binding.create_new_module_pass_manager()
            passes.add_sroa_pass()
        passes.run(module, builder)
        # The manager's own `close` inherits a method that frees nothing.
        binding.newpassmanagers.NewPassManager._dispose(passes)
        passes.detach()
        with _interleaving() if source.startswith("; interleave") else nullcontext():
            return bytes(machine.emit_object(module))


@contextmanager
def _interleaving() -> Iterator[None]:
    """To spare registers LLVM would run long chains one after another, which a core cannot overlap.

    The option belongs to the process, so it is put back for others who use llvmlite.
    """
    try:
        binding.set_option("fuseray", "-misched-regpressure=false")
        yield
    finally:
        binding.set_option("fuseray", "-misched-regpressure=true")


@functools.lru_cache(1)
def _linker(generation: int) -> Any:
    """A linker keeps some kilobytes of each library. It goes with the last one that it has made."""
    return binding.create_lljit_compiler(use_jit_link=host().is_linked_together)


def compiler() -> str:
    """Name all that the machine code for this host depends on, apart from its source."""
    return f"{VERSION} {_options(host())} {host()}"


def support_code(source: str) -> bytes:
    """Compile code of fuseray's own, which `trace` does not count among the kernels."""
    code = kernel_cache.stored(key := f"{compiler()}\0{source}")
    if code is None:
        kernel_cache.store(key, code := compile_for(host(), source))
    return code


def link(code: bytes, *names: str, imports: dict[str, int] | None = None) -> Any:
    """Load an object file, and return the addresses of some names. It goes with the result."""
    library = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in (imports or {}).items():
        library.import_symbol(name, address)
    for name in names:
        library.export_symbol(name)
    with llvm_lock:
        number = next(_library_numbers)
        return library.link(_linker(number // _LIBRARIES_A_LINKER), f"k{number}")


class Function:
    """A loaded kernel. Its code is unmapped when this object goes."""

    def __init__(self, code: bytes) -> None:
        self._library = link(code, "kernel")
        self.call = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library["kernel"])
