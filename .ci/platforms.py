"""Set up other systems, Pythons and OpenCL drivers on x86-64 Debian, and test fuseray on each.

    make test-platforms                       # all but Oclgrind
    make test-platforms ON="windows rusticl"
    .venv/bin/python .ci/platforms.py intel -- tests/kernel -x   # other tests and options

Each environment is a Python from conda-forge with wheels from PyPI, and is kept in `.platforms`.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import rattler

ROOT = Path(__file__).resolve().parent.parent
HOME = Path(os.environ.get("FUSERAY_PLATFORMS_DIR", ROOT / ".platforms"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DEADLINE_SECONDS = 1200

FAMILIES = ["tests/platforms/test_kernel_families.py"]
KERNELS = [*FAMILIES, "tests/platforms/test_group_kernels.py"]
EVERYTHING = ["tests/platforms", "tests/runtime/test_threads.py", "-k", "not test_group_kernels"]
WITH_FAULTS = [*EVERYTHING, "tests/runtime/test_faults.py"]


def wheels(*extras: str) -> tuple[str, ...]:
    optional = [each for extra in extras for each in PROJECT["optional-dependencies"][extra]]
    return (*PROJECT["dependencies"], *optional)


@dataclass(frozen=True)
class Environment:
    name: str
    python: str
    wheels: tuple[str, ...]
    conda: tuple[str, ...] = ()
    system: str = "linux-64"
    wheel_tags: tuple[str, ...] = ()
    """The wheels that another system takes. Its own pip is slow or cannot run here."""

    @property
    def folder(self) -> Path:
        return HOME / self.name

    @property
    def interpreter(self) -> Path:
        """A script that starts Python, under an emulator if need be."""
        return self.folder / "bin" / "start-python"


@dataclass(frozen=True)
class Platform:
    environment: Environment
    tests: list[str]
    debian: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    driver: str | None = None
    """An OpenCL driver, or the `.icd` file that names it. Without one, the CPU is tested."""
    is_slow: bool = False
    """Whether it runs only when it is named."""


ARM_TAGS = tuple(f"manylinux_2_{glibc}_aarch64" for glibc in (17, 26, 27, 28, 34))
LEAST = tuple(each.replace(">=", "==") for each in wheels("opencl", "io", "plot", "dask"))

WINDOWS = Environment("windows", "3.13", (*wheels("io"), "colorama"), (), "win-64", ("win_amd64",))
ARM = Environment("arm", "3.13", wheels(), (), "linux-aarch64", ARM_TAGS)
OLDEST = Environment("oldest", PROJECT["requires-python"].removeprefix(">="), LEAST)
NEWEST = Environment("newest", "3.14", wheels("opencl", "io"), ("python-gil",))
NO_GIL = Environment("no-gil", "3.14", wheels(), ("python-freethreading",))
INTEL = Environment("intel", "3.13", wheels("opencl"), ("intel-opencl-rt",))

PLATFORMS = {
    "arm": Platform(ARM, EVERYTHING, ("qemu-user-static", "libc6-arm64-cross")),
    "windows": Platform(WINDOWS, EVERYTHING, ("wine", "wine64")),
    "python3.14": Platform(NEWEST, WITH_FAULTS),
    "no-gil": Platform(NO_GIL, WITH_FAULTS, variables={"PYTHON_GIL": "0"}),
    "oldest": Platform(OLDEST, EVERYTHING),
    "intel": Platform(
        INTEL, KERNELS, driver=f"{INTEL.folder}/etc/OpenCL/vendors/intel-ocl-cpu.icd"
    ),
    # Like Apple's GPUs, it has 32 KiB of local memory, no float64 and no 64-bit atomics.
    "rusticl": Platform(
        NEWEST,
        FAMILIES,
        ("mesa-opencl-icd",),
        {"RUSTICL_ENABLE": "llvmpipe"},
        "/etc/OpenCL/vendors/rusticl.icd",
    ),
    "small-groups": Platform(
        OLDEST,
        FAMILIES,
        ("pocl-opencl-icd",),
        {"POCL_MAX_WORK_GROUP_SIZE": "64"},
        "/etc/OpenCL/vendors/pocl.icd",
    ),
    # An interpreter of kernels, which reports data races, bad addresses and divergent barriers.
    "oclgrind": Platform(
        NEWEST,
        # Labelling and spacing peaks race by design. The pictures for features are too large.
        [*KERNELS, "-k", "not (labels or spaced or features)"],
        ("oclgrind",),
        {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_MAX_ERRORS": "100"},
        "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
        is_slow=True,
    ),
}


def install_from_debian(packages: list[str]) -> None:
    status = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ", *packages]
    found = subprocess.run(status, capture_output=True, text=True).stdout.split()
    if not packages or found == ["installed"] * len(packages):
        return
    apt = [*["sudo"] * (os.geteuid() != 0), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    subprocess.run([*apt, "update", "-qq"], check=True)
    install = [*apt, "install", "-y", "-qq", "--no-install-recommends", *packages]
    subprocess.run(install, stdout=subprocess.DEVNULL, check=True)


async def install_from_conda_forge(environment: Environment) -> None:
    pip = [] if environment.wheel_tags else ["pip"]
    records = await rattler.solve(
        ["conda-forge"],
        [f"python={environment.python}", *pip, *environment.conda],
        platforms=[environment.system, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        environment.folder,
        platform=rattler.Platform(environment.system),
        show_progress=False,
    )


def install_wheels(environment: Environment) -> None:
    folder = environment.folder
    python = sys.executable if environment.wheel_tags else f"{folder}/bin/python"
    pip = [python, "-m", "pip", "--quiet", "install", "--no-compile", "--root-user-action=ignore"]
    if environment.wheel_tags:
        library = "Lib" if environment is WINDOWS else f"lib/python{environment.python}"
        pip += [f"--target={folder}/{library}/site-packages"]
        pip += [f"--python-version={environment.python}"]
        pip += [f"--platform={tag}" for tag in environment.wheel_tags]
    subprocess.run([*pip, "--only-binary=:all:", *environment.wheels, "pytest"], check=True)


def write_interpreter(environment: Environment) -> None:
    folder = environment.folder
    start = f'exec "{folder}/bin/python"'
    if environment is ARM:
        # With -0, `sys.executable` is this script, so that child processes are emulated too.
        emulator = 'qemu-aarch64-static -L /usr/aarch64-linux-gnu -cpu neoverse-n1 -0 "$0"'
        start = f'exec {emulator} "{folder}/bin/python"'
    elif environment is WINDOWS:
        # Wine's own C library lacks functions that NumPy calls, and its WMI crashes Python.
        settings = f'WINEPREFIX="{folder}/wine" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b"'
        start = f'export {settings}\nexec wine "{folder}/python.exe"'
        (folder / "DLLs/_wmi.pyd").unlink()
        subprocess.run(f"{settings} wine winecfg -v win10", shell=True, check=True)
    environment.interpreter.parent.mkdir(exist_ok=True)
    environment.interpreter.write_text(f'#!/bin/sh\n{start} "$@"\n')
    environment.interpreter.chmod(0o755)


def set_up(environment: Environment) -> None:
    stamp = environment.folder / "made-from"
    if stamp.exists() and stamp.read_text() == repr(environment):
        return
    print(f"setting up {environment.folder}", flush=True)
    shutil.rmtree(environment.folder, ignore_errors=True)
    asyncio.run(install_from_conda_forge(environment))
    install_wheels(environment)
    write_interpreter(environment)
    stamp.write_text(repr(environment))


def test(name: str, other_tests: list[str]) -> bool:
    """Run the tests on one platform, print what they printed, and tell whether they passed."""
    platform, scratch = PLATFORMS[name], HOME / "runs" / name
    shutil.rmtree(scratch, ignore_errors=True)
    (scratch / "vendors").mkdir(parents=True)
    if platform.driver:
        driver = Path(platform.driver)
        named = driver.read_text() if driver.suffix == ".icd" else f"{driver}\n"
        (scratch / "vendors/only.icd").write_text(named)
    device = "opencl" if platform.driver else "cpu"
    variables = {
        "PYTHONPATH": str(ROOT / "src"),
        # Otherwise each child process may compile every module anew, which is slow in an emulator.
        "PYTHONDONTWRITEBYTECODE": "",
        "OPENBLAS_NUM_THREADS": "1",
        "OCL_ICD_VENDORS": str(scratch / "vendors"),
        "OCLGRIND_LOG": str(scratch / "faults"),
        "FUSERAY_CACHE_DIR": str(scratch / "kernels"),
        "FUSERAY_TEST_DEVICES": device,
        "FUSERAY_REQUIRE": device,
    }
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={scratch}/files"]
    started = time.monotonic()
    finished = subprocess.run(
        [
            *([] if other_tests or platform.is_slow else ["timeout", str(DEADLINE_SECONDS)]),
            *(str(platform.environment.interpreter), "-m", "pytest", *options),
            *(other_tests or platform.tests),
        ],
        cwd=ROOT,
        env=os.environ | variables | platform.variables,
        # Python on Wine needs pipes for all three.
        input="",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    faults = "".join(log.read_text() for log in scratch.glob("faults"))
    print(f"\n== {name}, {time.monotonic() - started:.0f} s\n{finished.stdout}{faults}", flush=True)
    return finished.returncode == 0 and not faults


def main() -> None:
    own, split = sys.argv[1:], (*sys.argv[1:], "--").index("--")
    parser = argparse.ArgumentParser(description="Test fuseray on other platforms.")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(PLATFORMS)}")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="platforms at a time")
    options = parser.parse_args(own[:split])
    names = options.names or [name for name, each in PLATFORMS.items() if not each.is_slow]
    if unknown := set(names) - set(PLATFORMS):
        parser.error(f"{', '.join(unknown)} is none of {', '.join(PLATFORMS)}")

    install_from_debian(sorted({each for name in names for each in PLATFORMS[name].debian}))
    runs = {}
    with ThreadPoolExecutor(options.jobs) as threads:
        # Each platform is tested while the next is downloaded.
        for name in names:
            set_up(PLATFORMS[name].environment)
            runs[name] = threads.submit(test, name, own[split + 1 :])
    if failed := [name for name, run in runs.items() if not run.result()]:
        sys.exit(f"failed on {', '.join(failed)}")
    print(f"passed on {', '.join(names)}")


if __name__ == "__main__":
    main()
