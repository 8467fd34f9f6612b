"""One case of each way in which compiled Python calls CPython, NumPy and the operating system.

Each program runs plainly and under `jit`, and has to give the same bits.
"""

import gc
import math
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python, sample

import fuseray as fr


@pytest.fixture(autouse=True)
def always(monkeypatch):
    monkeypatch.setenv("FUSERAY_JIT", "always")


def loop_with_each_type(a):
    total, count, turn, narrow, seen = 0.0, 0, 1j, np.float32(0), [0.0] * 4
    for i in range(1, len(a)):
        a[i] += a[i - 1] / 3
        total += math.sqrt(abs(a[i])) % 0.7
        count += i // 3 + (2**40 if a[i] > 0 else 0)
        turn += i
        narrow += np.float32(a[i])
        seen[i % 4] = total
    return total, count, turn, narrow, a[-1], a[::-2], seen


def integer_that_outgrows_64_bits(a):
    product = 1
    for i in range(100):
        product = product * 3 + i
        a[i] += 1
    return product


def index_that_leaves_the_array(a):
    try:
        for i in range(len(a)):
            a[i] = a[2 * i]
    except IndexError as error:
        return i, str(error)


def parallel_statements(a):
    grid = a.reshape(-1, 1) * a[:300]
    for _ in range(3):
        grid = grid * 0.5 + 1
        grid[1:-1] = grid[2:] + grid[:-2]
    return grid, grid.max()


def calls_of_blas_and_lapack(a):
    matrix = a.reshape(-1, 1)[:80] * a[:80] + np.eye(80)
    for _ in range(3):
        matrix = np.linalg.solve(matrix @ matrix.T + np.eye(80), matrix)
    return matrix


def error_in_lapack(a):
    try:
        for i in range(3):
            a[:2] = np.linalg.solve(np.eye(2) * (2 - i), a[:2])
    except np.linalg.LinAlgError:
        return i


def random_draws(a):
    generator, legacy = np.random.default_rng(1), np.random.RandomState(2)
    for i in range(50):
        a[i] = generator.random() + legacy.uniform(-1, 1) + legacy.randint(1000)
        a[-3:] += generator.normal(0, 1, 3)
    return generator.random(), legacy.rand()


def printing(a):
    for i in range(1000):
        a[i] = a[i] * 2 + i
        if i % 400 == 0:
            print(f"turn {i}: {a[i]:.6f}")


def described(value):
    if isinstance(value, tuple | list):
        return type(value), [described(each) for each in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides, value.tobytes()
    return type(value), value


@pytest.mark.parametrize(
    "program",
    [
        loop_with_each_type,
        integer_that_outgrows_64_bits,
        index_that_leaves_the_array,
        parallel_statements,
        calls_of_blas_and_lapack,
        error_in_lapack,
        random_draws,
        printing,
    ],
)
def test_a_program_gives_what_python_gives(program, capsys):
    def outcome(function):
        a = sample(1000)
        seen = described((function(a), a, capsys.readouterr().out))
        gc.collect()
        return seen, sys.getrefcount(a)

    with fr.trace() as counts:
        assert outcome(fr.jit(program)) == outcome(program)
    assert counts.regions


def test_threads_share_a_compiled_function():
    inputs = [sample(1000, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(fr.jit(parallel_statements), inputs))
    assert described(results) == described(list(map(parallel_statements, inputs)))


def count_for_long(counts):
    for _ in range(2**40):
        counts[0] += 1
        counts[1] = (counts[1] * 5 + 1) % 1009


def test_another_thread_gets_its_turn_and_ctrl_c_stops_a_compiled_loop():
    counts = np.zeros(2, np.int64)

    def interrupt():
        while not counts[0]:
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with fr.trace() as trace, pytest.raises(KeyboardInterrupt):
        fr.jit(count_for_long)(counts)
    signal.signal(signal.SIGINT, before)
    assert trace.regions


SCRIPT = """
import sys
import fuseray as fr
import numpy as np

u = np.arange(float(sys.argv[1]))
with fr.trace() as counts:
    for i in range(1, len(u)):
        u[i] = u[i - 1] / 2 + i
print(u[-1], counts.regions, counts.compiles)
"""


def test_a_second_run_finds_a_scripts_regions_on_disk(tmp_path):
    (script := tmp_path / "é.py").write_text(SCRIPT)
    command = "from fuseray._cli import main; main()", "run", script, 500
    for compiles in "10":
        printed = run_python(*command, FUSERAY_CACHE_DIR=tmp_path / "kernels").stdout
        assert printed.split() == ["996.0", "1", compiles]
