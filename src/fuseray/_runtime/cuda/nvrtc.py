"""NVIDIA's run-time compiler. It needs no GPU."""

from __future__ import annotations

from typing import Any

from cuda.bindings import nvrtc

from .target import CudaTarget, Version

OPTIONS = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true", "--std=c++17")


def _checked(reply: tuple[Any, ...]) -> Any:
    status, *results = reply
    if status:
        raise RuntimeError(f"NVRTC failed with {status.name}")
    return results[0] if len(results) == 1 else tuple(results)


def version() -> Version:
    major, minor = _checked(nvrtc.nvrtcVersion())
    return major, minor


def architectures() -> list[int]:
    return list(_checked(nvrtc.nvrtcGetSupportedArchs()))


def _fetch(program: Any, get_size: Any, get: Any) -> bytes:
    content = bytearray(_checked(get_size(program)))
    _checked(get(program, content))
    return bytes(content)


def compile_for(target: CudaTarget, source: str) -> bytes:
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        # Leaving out the built-ins that no kernel uses saves time, and gives the same code.
        chosen = (*OPTIONS, f"--gpu-architecture={target}", *["--minimal"] * (version() >= (12, 4)))
        options = [option.encode() for option in chosen]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status:
            log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise RuntimeError(f"NVRTC could not compile a kernel: {log.decode(errors='replace')}")
        if target.is_ptx:
            return _fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        return _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
