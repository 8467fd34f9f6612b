"""ArrayFire's array files, and replacing a file safely."""

import errno
import os
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrayfire_cases import DATA, each_case
from support import DTYPES, pending, same, sample, strided

import fuseray as fr

COUNTING = struct.pack("<6i", *range(6))


def record(key=b"a", code=5, shape=(2, 3, 1, 1), data=COUNTING, size=None):
    rest = 33 + len(data) if size is None else size
    return struct.pack("<i", len(key)) + key + struct.pack("<qB4q", rest, code, *shape) + data


def file_of(*records):
    return struct.pack("<Bi", 1, len(records)) + b"".join(records)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "données.arr"


@each_case("read_array")
def test_the_files_of_arrayfire_are_read_and_written_alike(path, case):
    original, key = DATA / case.params["file"], case.params["key"]
    same(fr.io.read_arrayfire(original, key), case.expected["output"])
    fr.io.write_arrayfire(path, key, case.expected["output"])
    assert path.read_bytes() == original.read_bytes()


def test_the_first_index_varies_fastest(device, path):
    want = np.int32([[0, 2, 4], [1, 3, 5]])
    path.write_bytes(file_of(record()))
    found = fr.io.read_arrayfire(path, "a")
    same(found, want)
    assert found.device is device and found.flags.c_contiguous
    for form in (pending, strided, lambda host: host.astype(">i4")):
        fr.io.write_arrayfire(path, "a", form(want))
        assert path.read_bytes() == file_of(record())


@pytest.mark.parametrize("dtype", [each for each in DTYPES if each != "f2"])
def test_round_trips(path, dtype):
    shapes = [(5,), (1, 4), (2, 1, 3), (2, 3, 4, 5), (0,), (3, 0)]
    for position, shape in enumerate(shapes):
        assert (
            fr.io.write_arrayfire(path, f"é{position}", sample(shape, dtype), append=True)
            == position
        )
    for found, shape in zip(fr.io.read_arrayfire(path).values(), shapes, strict=True):
        same(found, sample(shape, dtype))


def test_keys_positions_and_trailing_axes(path):
    path.write_bytes(file_of(record(b"a", 4, (3, 1, 1, 1), b"\0\1\xff")) + b"left over")
    assert fr.io.write_arrayfire(path, "a", 2.5, append=True) == 1
    same(fr.io.read_arrayfire(path, "a").astype("u1"), np.uint8([0, 1, 1]))
    same(fr.io.read_arrayfire(path, -1), [2.5])
    assert list(fr.io.read_arrayfire(path)) == ["a"]
    with pytest.raises(KeyError, match=r"no array 'b'.*\['a'\]"):
        fr.io.read_arrayfire(path, "b")
    with pytest.raises(IndexError, match="2 arrays"):
        fr.io.read_arrayfire(path, 2)
    assert fr.io.write_arrayfire(path, "b", [1]) == 0
    assert list(fr.io.read_arrayfire(path)) == ["b"]


DAMAGED = [
    b"\x89PNG\r\n\x1a\n",
    struct.pack("<Bi", 1, -1),
    struct.pack("<Bi", 1, 2**31 - 1) + record(),
    struct.pack("<Bii", 1, 1, 2**31 - 1),
    struct.pack("<Bii", 1, 1, -5),
    file_of(record(code=12)),
    file_of(record(shape=(-2, -3, 1, 1))),
    file_of(record(shape=(2**40, 2**40, 1, 1))),
    file_of(record(shape=(2**50, 1, 1, 1), size=33 + 2**52)),
]


def contents_beside(path):
    return [each.read_bytes() for each in path.parent.iterdir() if each.suffix != ".lock"]


def test_a_damaged_file_is_named_and_not_appended_to(path):
    whole = file_of(record(), record(b"b"))
    for content in [*DAMAGED, *(whole[:length] for length in range(1, len(whole)))]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=path.name):
            fr.io.read_arrayfire(path, 0)
        with pytest.raises(ValueError, match=path.name):
            fr.io.write_arrayfire(path, "c", [1], append=True)
        assert contents_beside(path) == [content]


@pytest.mark.parametrize(
    ("key", "array", "error", "words"),
    [
        ("a", np.ones(1, "f2"), TypeError, "float16"),
        ("a", np.ones((1,) * 5), ValueError, "4 axes"),
        (np.ones(1), "a", TypeError, "key"),
        ("a\0", [1], ValueError, "NUL"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(path, key, array, error, words):
    with pytest.raises(error, match=words):
        fr.io.write_arrayfire(path, key, array)
    assert not path.exists()


@pytest.mark.parametrize(
    "write",
    [
        lambda path: fr.io.write_arrayfire(path, "b", [1]),
        lambda path: fr.io.write_arrayfire(path, "b", [1], append=True),
        lambda path: fr.io.imwrite(path, np.uint8([[1]]), format="png"),
    ],
)
def test_a_full_disk_leaves_the_old_file_whole(path, monkeypatch, write):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path.write_bytes(file_of(record()))
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        write(path)
    assert contents_beside(path) == [file_of(record())]


@pytest.mark.skipif(os.name != "posix", reason="links and modes are POSIX's")
def test_links_and_permissions_survive(path):
    path.write_bytes(b"")
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    fr.io.write_arrayfire(link, "a", [1], append=True)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    same(fr.io.read_arrayfire(path, "a"), [1])
    with pytest.raises(FileNotFoundError, match=r"absent/a\.arr"):
        fr.io.write_arrayfire(path.parent / "absent" / "a.arr", "a", [1])
    with pytest.raises(PermissionError, match="not a regular file"):
        fr.io.write_arrayfire(path.parent, "a", [1])


def test_threads_may_append_to_one_file(path):
    with ThreadPoolExecutor(4) as threads:
        places = threads.map(
            lambda n: fr.io.write_arrayfire(path, str(n), np.full(3, n), append=True), range(24)
        )
    assert sorted(places) == list(range(24))
    assert {key: int(x[0]) for key, x in fr.io.read_arrayfire(path).items()} == {
        str(n): n for n in range(24)
    }


def test_processes_may_append_to_one_file(path):
    program = """if True:
        import sys, fuseray.io
        print(flush=True)
        for n in range(30):
            fuseray.io.write_arrayfire(sys.argv[1], f"b{n}", [n], append=True)"""
    with subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        count = 0
        while child.poll() is None:
            fr.io.write_arrayfire(path, f"a{count}", [count], append=True)
            count += 1
            time.sleep(0.002)
    wanted = {f"{name}{n}": n for name, stop in (("a", count), ("b", 30)) for n in range(stop)}
    assert {key: int(x[0]) for key, x in fr.io.read_arrayfire(path).items()} == wanted
