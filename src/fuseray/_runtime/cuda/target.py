"""Choose what NVRTC compiles for, from what it and the driver say of themselves."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple, TypeAlias

from ..base import UnavailableError

Version: TypeAlias = tuple[int, int]

_OLDEST_TOOLKIT = 12
_PACKAGES_SINCE_13 = [
    f"nvidia-{name}"
    for name in ("cuda-nvrtc", "cublas", "cufft", "cusolver", "cusparse", "nvjitlink")
]


class CudaTarget(NamedTuple):
    architecture: int
    """As NVRTC numbers them: 86 for compute capability 8.6."""
    is_ptx: bool

    def __str__(self) -> str:
        return f"{'compute' if self.is_ptx else 'sm'}_{self.architecture}"


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def install_command(major: int, minor: int | None = None) -> str:
    nvrtc = "nvidia-cuda-nvrtc-cu12" if major == _OLDEST_TOOLKIT else "nvidia-cuda-nvrtc"
    release = major if minor is None else dotted((major, minor))
    return f'pip install "cuda-bindings=={major}.*" "{nvrtc}=={release}.*"'


def _downgrade(nvrtc: Version, major: int, minor: int | None = None) -> str:
    """Return the steps to an older NVRTC."""
    install = install_command(major, minor)
    if major == nvrtc[0]:
        return install
    # CUDA 12's packages have other names, so they replace none, and the newest present is loaded.
    return f"pip uninstall -y {' '.join(_PACKAGES_SINCE_13)}, and then: {install}"


def choose_target(
    capability: Version, supported: Collection[int], nvrtc: Version, driver: Version
) -> CudaTarget:
    """Return machine code for the GPU or the nearest lower one of its family, else PTX."""
    found = (
        f"found a GPU of compute capability {dotted(capability)}, NVRTC {dotted(nvrtc)} "
        f"and a driver for CUDA {dotted(driver)}"
    )
    lower = [each for each in supported if each <= 10 * capability[0] + capability[1]]
    if not lower:
        oldest = dotted(divmod(min(supported), 10))
        mend = (
            f"Run: {_downgrade(nvrtc, nvrtc[0] - 1)}"
            if nvrtc[0] > _OLDEST_TOOLKIT
            else "No CUDA release that fuseray supports can compile for it."
        )
        raise UnavailableError(
            f"this NVRTC needs compute capability {oldest} or more; {found}. {mend}"
        )
    target = CudaTarget(max(lower), is_ptx=max(lower) // 10 != capability[0])
    # Machine code runs on any driver of the same major release, but PTX has to be one it knows.
    if driver[0] < nvrtc[0] or (target.is_ptx and driver < nvrtc):
        mend = f"Update the NVIDIA driver to one for CUDA {dotted(nvrtc)}"
        if driver[0] >= _OLDEST_TOOLKIT:
            minor = driver[1] if target.is_ptx else None
            mend += f", or run: {_downgrade(nvrtc, driver[0], minor)}"
        raise UnavailableError(f"the driver is too old for this NVRTC; {found}. {mend}")
    return target
