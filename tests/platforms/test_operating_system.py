"""One case of each mechanism that touches the operating system."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import re
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python, same, sample

import fuseray as fr
from fuseray._cli import main

pytestmark = pytest.mark.usefixtures("cpu")
HOST = sample(40_000)


def test_info_describes_this_machine(capsys):
    main(["info"])
    printed = capsys.readouterr().out
    assert 1 <= int(re.search(r"threads +(\d+)", printed)[1]) <= os.cpu_count()
    if os.path.exists("/proc/meminfo"):  # Wine shows Linux's files too.
        with open("/proc/meminfo") as facts:
            assert 1 << 28 < fr.empty(1).device.total_bytes <= 1024 * int(facts.read().split()[1])


def test_a_second_process_finds_the_kernels_on_disk(tmp_path):
    code = """
        import fuseray as fr
        with fr.trace() as counts:
            print(int((fr.arange(100_000, device="cpu") % 7).sum()))
        print(counts.compiles > 0)
    """
    folder, total = tmp_path / "kernels é", str((np.arange(100_000) % 7).sum())
    assert run_python(code, FUSERAY_CACHE_DIR=folder).stdout.split() == [total, "True"]
    assert run_python(code, FUSERAY_CACHE_DIR=folder).stdout.split() == [total, "False"]


def test_kernels_are_unloaded_and_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSERAY_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        same(fr.array(HOST) * 2 + 1, HOST * 2 + 1)
        fr.cache.clear()
        gc.collect()


def test_threads_write_their_own_rows():
    rows = fr.zeros((4, len(HOST)))

    def fill(row):
        for _ in range(20):
            rows[row] += fr.array(HOST.round(), device="cpu") * row

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(fill, range(4)))
    same(rows, 20 * np.outer(range(4), HOST.round()), signed_zeros=False)


def test_arrays_go_to_a_spawned_process_and_back():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        same(pool.submit(fr.square, fr.array(HOST) + 1).result(300), (HOST + 1) ** 2)


def test_ctrl_c_stops_a_loop_and_leaves_whole_writes():
    x = fr.zeros(1 << 18, "i4")
    x[1:] += 1
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        while timer.is_alive():
            x[1:] += 1
        raise KeyboardInterrupt  # Python drops one that lands in a finaliser.
    timer.join()
    signal.signal(signal.SIGINT, before)
    assert x[0] == 0 and np.ptp(np.array(x)[1:]) == 0


def test_dropped_arrays_return_their_memory():
    gc.collect()
    before = fr.memory.stats().in_use
    for _ in range(10):
        fr.eval(fr.array(HOST) + 1)
    assert fr.memory.stats().in_use == before


def test_asking_for_more_memory_than_there_is():
    with pytest.raises(MemoryError):
        fr.eval(fr.ones(1 << 58, "u1") + 1)


def test_pickles_and_files(tmp_path):
    x = fr.array(HOST) * 2
    same(pickle.loads(pickle.dumps(x, 5)), HOST * 2)
    fr.save(tmp_path / "é.npy", x)
    same(fr.load(tmp_path / "é.npy"), HOST * 2)


def test_writes_reach_a_mapped_file(tmp_path):
    fr.save(tmp_path / "mapped.npy", fr.array(HOST))
    mapped = fr.load(tmp_path / "mapped.npy", mmap_mode="r+")
    mapped[:] = fr.array(HOST) * 2
    del mapped
    same(fr.load(tmp_path / "mapped.npy"), HOST * 2)


def test_code_outlives_the_use_of_its_linker(monkeypatch):
    from fuseray._runtime.cpu import llvm

    monkeypatch.setattr(llvm, "_LIBRARIES_A_LINKER", 1)
    code = llvm.compile_for(llvm.host(), "define i32 @seven() { ret i32 7 }")
    libraries = [llvm.link(code, "seven") for _ in range(6)][::2]
    gc.collect()
    assert [ctypes.CFUNCTYPE(ctypes.c_int)(each["seven"])() for each in libraries] == [7, 7, 7]
