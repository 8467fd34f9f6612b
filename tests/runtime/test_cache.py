import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import run_python

import fuseray as fr
from fuseray._cli import main
from fuseray._runtime import kernel_cache
from fuseray.lang import Const, Out, parallel

COUNT_COMPILES = """
    import fuseray as fr
    with fr.trace() as counts:
        x = fr.arange(100_000)
        for _ in range(300):
            x = x * 3 % 1001
        assert int((x * 0 + 2).sum()) == 200_000
    print(counts.compiles)
"""


def compiles(folder, device):
    return int(run_python(COUNT_COMPILES, FUSERAY_CACHE_DIR=folder, FUSERAY_DEVICE=device).stdout)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSERAY_CACHE_DIR", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


@pytest.mark.many_kernels
def test_a_second_process_compiles_nothing_unless_entries_are_damaged(device, folder):
    first = compiles(folder, device)
    assert first > 0 == compiles(folder, device)
    for damage, entry in enumerate(sorted(folder.iterdir())):
        content = entry.read_bytes()
        entry.write_bytes([content[:-9], b"", content[:-1] + bytes([content[-1] ^ 1])][damage % 3])
    assert compiles(folder, device) == first
    assert compiles(folder, device) == 0


def test_a_folder_that_cannot_be_written_is_only_a_miss(device, tmp_path):
    (tmp_path / "file").touch()
    assert compiles(tmp_path / "file" / "kernels", device) > 0


def test_the_key_covers_source_and_compiler(folder):
    compiled = []

    def fetch(compiler, source):
        return kernel_cache.binary(
            "test", compiler, source, lambda text: compiled.append(text) or text.encode()
        )

    assert [fetch(*pair) for pair in ("ax", "ay", "bx", "ax")] == [b"x", b"y", b"x", b"x"]
    assert compiled == ["x", "y", "x"]


def test_size_is_bounded_and_the_least_recently_used_goes(folder, monkeypatch):
    monkeypatch.setattr(kernel_cache, "DISK_LIMIT", 100_000)
    for number in range(60):
        kernel_cache.binary("test", "", str(number), lambda _: os.urandom(5000))
        assert fr.cache.info().bytes <= 100_000
    assert len(kernel_cache.binary("test", "", "59", pytest.fail)) == 5000


def test_clear_removes_kernels_and_nothing_else(cpu, folder):
    fr.cache.clear()
    fr.eval(fr.ones(5) + 1)
    (folder / "notes.txt").write_text("mine")
    assert fr.cache.info()[:2] == (folder, 1)
    fr.cache.clear()
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
    with fr.trace() as counts:
        fr.eval(fr.ones(5) + 1)
    assert counts.compiles == 1


posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's modes and signals")


def fetch(source, made=b"compiled"):
    return kernel_cache.binary("test", "", source, lambda _: made)


@posix_only
def test_entries_are_private_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        fetch("x")
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]


@posix_only
@pytest.mark.parametrize("fault", ["folder", "group", "file", "owner"])
def test_what_others_can_write_is_not_trusted(folder, fault, monkeypatch, capsys):
    fetch("x", b"planted")
    (entry,) = folder.iterdir()
    if fault == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    else:
        (entry if fault == "file" else folder).chmod(0o770 if fault == "group" else 0o1777)
    assert fetch("x") == b"compiled"
    main(["cache"])
    assert ("not used" in capsys.readouterr().out) == (fault != "file")
    assert entry.read_bytes().endswith(b"compiled" if fault == "file" else b"planted")


def test_eight_processes_share_a_folder_that_is_being_pruned(folder):
    code = """
        from fuseray._runtime import kernel_cache
        kernel_cache.DISK_LIMIT = 200_000
        for number in range(400):
            source = str(number % 50)
            made = source.encode() * 4000
            assert kernel_cache.binary("test", "", source, lambda _: made) == made
        import fuseray as fr
        print(int((fr.arange(100_000, device="cpu") % 7).sum()))
    """
    with ThreadPoolExecutor(8) as threads:
        printed = set(threads.map(lambda _: run_python(code).stdout, range(8)))
    assert printed == {f"{sum(n % 7 for n in range(100_000))}\n"}


@posix_only
@pytest.mark.parametrize("signal_handling", ["SIG_DFL", "SIG_IGN"])
def test_a_write_that_is_killed_or_finds_no_room(folder, signal_handling):
    """Past a limit on file sizes, a process dies in mid-write, or is told that the write failed."""
    code = f"""
        import resource, signal, sys, fuseray as fr
        sys.dont_write_bytecode = True
        signal.signal(signal.SIGXFSZ, signal.{signal_handling})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    """
    first = run_python(
        code + COUNT_COMPILES.replace("\n    ", "\n        "), check=False, FUSERAY_DEVICE="cpu"
    )
    is_killed = signal_handling == "SIG_DFL"
    assert bool(first.returncode) == is_killed
    assert [path.stat().st_size for path in folder.iterdir()] == [100] * is_killed
    assert compiles(folder, "cpu") > 0 == compiles(folder, "cpu")


def test_the_caches_in_memory_are_bounded(cpu, monkeypatch):
    for memo in kernel_cache._memos:
        monkeypatch.setattr(memo, "limit", 4)
        monkeypatch.setattr(memo, "entries", {})
    for depth in (*range(1, 12), 1):
        x = fr.arange(50 + depth)
        for _ in range(depth):
            x = x + 1
        assert x.tolist() == list(range(depth, 50 + 2 * depth))
        assert max(len(memo.entries) for memo in kernel_cache._memos) <= 4


def test_names_never_reach_generated_source(device, monkeypatch):
    def größe_helper(zebra_value):
        return zebra_value + 1

    def function(zebra_out: Out, zebra_count: int, zebra_label: Const):
        for zebra_index in parallel(range(zebra_count)):
            double = größe_helper(zebra_index)
            zebra_out[zebra_index] = double

    sources, load = [], device.kernel
    monkeypatch.setattr(device, "kernel", lambda *both: sources.append(both[1]) or load(*both))
    function.__name__ = 'zebra"); */ #error'
    out = fr.empty(3, int)
    fr.kernel(function)(out, 3, "zebra text")
    assert out.tolist() == [1, 2, 3]
    assert sources and not any("zebra" in text or not text.isascii() for text in sources)
