import os

import pytest
from support import run_python

import fuseray as fr
from fuseray._devices import kernel_cache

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
