"""What the CPU takes from the system: quotas in control groups, and memory for code."""

import sys

import pytest
from support import run_python

from fuseray._runtime.cpu.system import core_quotas, memory_quotas

VERSION_1 = "cgroup cgroup rw,cpu,cpuacct"
VERSION_2 = "cgroup2 cgroup2 rw,nsdelegate"


def process_in(folder, membership, root, mount, files):
    """Lay out what Linux would show in /proc/self and /sys/fs/cgroup."""
    (folder / "cgroup").write_text(membership + "\n")
    (folder / "mountinfo").write_text(
        f"25 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 25 0:26 {root} {folder}/tree rw - {mount}\n"
    )
    for name, content in files.items():
        (folder / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "tree" / name).write_text(f"{content}\n")
    return str(folder)


def version_1(group, quota):
    return {f"{group}cpu.cfs_quota_us": quota, f"{group}cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "root", "mount", "files", "cores"),
    [
        ("0::/", "/", VERSION_2, {"cpu.max": "150000 100000"}, [2]),
        ("0::/", "/", VERSION_2, {"cpu.max": "max 100000"}, []),
        ("0::/a/b", "/", VERSION_2, {"a/cpu.max": "300 100", "a/b/cpu.max": "max 100"}, [3]),
        ("0::/a/b", "/", VERSION_2, {"a/b/cpu.max": "5 100", "a/c/cpu.max": "700 100"}, [1]),
        ("4:cpu,cpuacct:/docker/1f", "/docker/1f", VERSION_1, version_1("", 400000), [4]),
        ("4:cpu,cpuacct:/job", "/", VERSION_1, version_1("", -1) | version_1("job/", 200000), [2]),
        ("3:cpuset:/job", "/", "cgroup cgroup rw,cpuset", version_1("job/", 200000), []),
    ],
)
def test_quotas_of_cores(tmp_path, membership, root, mount, files, cores):
    assert list(core_quotas(process_in(tmp_path, membership, root, mount, files))) == cores


def test_quotas_of_memory(tmp_path):
    files = {"a/memory.max": 1 << 30, "a/b/memory.max": "max"}
    assert list(memory_quotas(process_in(tmp_path, "0::/a/b", "/", VERSION_2, files))) == [1 << 30]


def test_a_system_without_control_groups(tmp_path):
    assert list(core_quotas(str(tmp_path))) == []


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on how Linux places mappings")
def test_arm_code_is_linked_among_large_arrays():
    """A linker that maps code and constants over 4 GiB apart aborts. Linking needs no ARM."""
    code = """
        import mmap
        from fuseray._runtime.cpu import llvm

        llvm.host = lambda: llvm.Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")
        source = '''define <2 x double> @kernel(<2 x double> %x) {
          %y = fmul <2 x double> %x, <double 1.25, double 7.125>
          ret <2 x double> %y
        }'''
        code, kept = llvm.compile_for(llvm.host(), source), []
        for _ in range(40):
            # Leave a hole of one page on the far side of 5 GiB.
            pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(300)]
            kept += [pages, mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE, 0)]
            pages[150].close()
            kept.append(llvm.link(code, "kernel"))
        print(len({library["kernel"] for library in kept[2::3]}))
    """
    assert run_python(code).stdout.split() == ["40"]
