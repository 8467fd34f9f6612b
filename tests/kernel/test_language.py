"""The kernel language means the same on every device. Plain Python and NumPy are the oracles."""

import linecache
import math
import operator
import random
import re
from typing import TypeVar

import numpy as np
import pytest
from support import DTYPES, edges, pending, same, sample, strided

import fuseray as fr
from fuseray.lang import (
    Const,
    In,
    InOut,
    Out,
    atomic_add,
    atomic_and,
    atomic_compare_exchange,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
    bitcast,
    fma,
    group_rank,
    group_reduce,
    group_scan,
    groups,
    local,
    parallel,
    popcount,
    private,
    shared,
    shared_zeros,
)

T = TypeVar("T")
SIZES = [0, 1, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 2047, 2048, 2049, 70_001]
PRIMES = np.array([[2, 3, 5, 7], [11, 13, 17, 19]], np.int16)


@fr.kernel
def apply_to_each(x: In, out: Out, function: Const):
    for i in parallel(range(len(x))):
        out[i] = function(x[i])


def collatz_steps(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def loops(n):
    total = 0
    for k in range(n, -20, -3):
        if k % 5 == 0:
            continue
        for j in range(4):
            if j > k % 4:
                break
            total += j * k // 7
    return total


def early_returns(n):
    if n < -50:
        return -1
    for k in range(2, 9):
        if n % k == 0:
            return k / 4
    return n


def swap(a, b=10):
    return b, a


def expressions(n):
    a, b = swap(n)
    low: np.int16 = 3
    low += n
    quotient, rest = divmod(n, -7)
    inside = (0 < n < 50 and n != 7) or not n
    chosen = (n % 3 or 5) + (n % 2 and 9)
    bits = (n << 3 ^ ~n) >> 1 & 0xFF | 1
    return a - b + low + quotient * rest + inside + chosen + bits + min(n, 3, a) * max(abs(n), 9)


def mathematics(n):
    angle = math.floor(n / 3) + round(n / 2) + int(-n / 7) + float(n) ** 2
    return math.sqrt(abs(angle)) + np.copysign(2.0**3, n) + math.atan2(0, 1) + complex(n, 2).imag


def operands_of_and_or(n):
    return (n > 1 and n / 4) + ((n % 2 == 0 and 5) or 7) + (n < 0 or n * 3)


def large_integers(n):
    large = 2**60 + n
    return round(large) + math.floor(large) - 2**61 + round(math.log(8, 2 + 6 * (n % 2)))


def tables(n):
    return PRIMES[n % 2, n % 4] * (1.5, -np.inf, 4)[n % 3] + PRIMES[-1, -1]


@pytest.mark.parametrize(
    "function",
    [
        expressions,
        collatz_steps,
        loops,
        early_returns,
        mathematics,
        tables,
        operands_of_and_or,
        large_integers,
    ],
)
def test_a_helper_means_what_it_does_in_python(device, function):
    numbers = np.arange(-99, 200)
    out = fr.empty(len(numbers))
    apply_to_each(fr.array(numbers), out, function)
    same(out, np.array([function(n) for n in numbers.tolist()], float))


@fr.kernel
def scaled_sum(scale: T, x: In[T], y: InOut[T]):
    for chunk in groups(x.shape[1], 256, batch=x.shape[0]):
        for i in parallel(chunk):
            y[chunk.batch, i] += scale * x[chunk.batch, i]


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_generic_dtypes_on_lazy_arrays_and_views(backend, dtype):
    x, y = sample((3, 300), dtype), sample((3, 300), dtype, 1)
    for form in (fr.array, pending, strided):
        target = form(y)
        before = target + 0
        scaled_sum(3, form(x), target)
        same(target, y + dtype.type(3) * x)
        same(before, y)
    target = fr.array(y)
    scaled_sum(2, fr.broadcast_to(fr.array(x[0]) + 0, (2, 300)), y=target[1:])
    same(target, np.concatenate([y[:1], y[1:] + dtype.type(2) * x[0]]))
    scaled_sum(1, fr.zeros((0, 4), dtype), fr.zeros((0, 4), dtype))


def test_an_input_that_overlaps_an_output_keeps_its_value(backend):
    x = fr.arange(5000)
    apply_to_each(x[:-1], x[1:], lambda n: 2 * n)
    same(x, np.concatenate([[0], 2 * np.arange(4999)]))
    apply_to_each(x[::-1], x, operator.neg)
    assert int(x[0]) == -2 * 4998


def test_python_numbers_are_weak(device):
    @fr.kernel
    def weigh(x: In, out: Out, factor, limit: int):
        for i in parallel(range(1, len(x), 2)):
            out[i] = x[i] * factor * i if x[i] < limit else 0

    x, out = sample(99, "f4"), fr.zeros(99)
    weigh(fr.array(x), out, 0.1, 1)
    same(out[1::2], np.where(x < 1, x * 0.1 * np.arange(99, dtype="f4"), 0)[1::2].astype(float))
    with fr.trace() as counts:
        weigh(fr.array(x[:50]), fr.array(np.zeros(50)), 7.5, 2)
    assert (counts.compiles, counts.launches) == (0, 1)
    weigh(fr.array(np.full(99, 200, np.uint8)), out, np.int32(2), 300)
    assert out[:4].tolist() == [0, 400, 0, 1200]


def compose(first, second):
    """Join two maps x -> a x + b, which is associative but not commutative."""
    return first[0] * second[0], first[1] * second[0] + second[1]


@fr.kernel
def scan_chunks(a: In, b: InOut, totals: Out, largest: Out, size: Const):
    for chunk in groups(len(a), size):
        maps, values = private(chunk, (a.dtype, b.dtype)), private(chunk, b.dtype)
        for i in parallel(chunk):
            maps[i] = a[i], b[i]
            values[i] = b[i]
        largest[chunk.index] = group_reduce(values, max)
        totals[chunk.index] = group_scan(maps, compose)[1]
        for i in parallel(chunk):
            b[i] = maps[i][1]


@pytest.mark.parametrize("size", [1024, 100, 256, 700])
def test_group_scan_and_reduce(device, size):
    for length in SIZES:
        a, b = sample(length, "u4") | 1, sample(length, "u4", 1)
        want = b.tolist()
        for i in range(length):
            want[i] = (want[i - 1] * int(a[i]) * (i % size > 0) + want[i]) % 2**32
        starts = np.arange(0, length, size)
        out, totals, largest = fr.array(b), *(fr.empty(len(starts), "u4") for _ in range(2))
        scan_chunks(fr.array(a), out, totals, largest, size)
        same(out, np.array(want, "u4"))
        same(totals, np.array(want, "u4")[np.minimum(starts + size, length) - 1])
        same(largest, np.array([b[at : at + size].max() for at in starts], "u4"))


@fr.kernel
def weigh(x: In, out: Out, taps: Const):
    for i in parallel(range(len(out))):
        total = x.dtype(0)
        for offset, weight in taps:
            value = x[i + offset]
            if value < 0:
                continue
            total += weight * value
        out[i] = total


def test_a_loop_over_a_tuple(device):
    x, out = sample(50), fr.empty(48)
    weigh(fr.array(x), out, ((0, 2), (2, -0.5)))
    same(out, 2 * x.clip(0)[:48] - 0.5 * x.clip(0)[2:], signed_zeros=False)


@fr.kernel
def rank_chunks(digits: In, ranks: Out, first_places: Out, base: Const):
    for chunk in groups(len(digits), 2048):
        own, places, starts = (
            private(chunk, np.uint8),
            private(chunk, np.int16),
            shared(base, np.int32),
        )
        for i in parallel(chunk):
            own[i] = digits[i]
        group_rank(own, places, starts)
        for i in parallel(chunk):
            ranks[i] = places[i]
        for digit in parallel(range(base)):
            first_places[chunk.index, digit] = starts[digit]


@pytest.mark.parametrize("base", [256, 2, 16])
def test_group_rank(device, base):
    for length in SIZES:
        digits = np.random.default_rng(length).integers(0, base, length) ** 2 % base
        chunks = [digits[at : at + 2048] for at in range(0, length, 2048)]
        ranks, starts = fr.empty(length, int), fr.empty((len(chunks), base), int)
        rank_chunks(fr.array(digits), ranks, starts, base)
        assert ranks.tolist() == [r for each in chunks for r in each.argsort(stable=True).argsort()]
        assert starts.tolist() == [
            np.sort(each).searchsorted(range(base)).tolist() for each in chunks
        ]


@fr.kernel
def tally(x: In[T], totals: InOut[T], change: Const):
    for chunk in groups(len(x), 5000):
        for i in parallel(chunk):
            change(totals, i % 3, x[i])


@pytest.mark.parametrize("dtype", ["f4", "i8", "i4", "u4", "u8", "f8"])
def test_atomics(device, dtype):
    x = sample(30_000, "i1").astype(dtype)
    changes = {atomic_add: np.add, atomic_min: np.minimum, atomic_max: np.maximum}
    if dtype[0] != "f":
        changes |= {
            atomic_and: np.bitwise_and,
            atomic_or: np.bitwise_or,
            atomic_xor: np.bitwise_xor,
        }
    for change, ufunc in changes.items():
        totals = fr.full(3, 7, dtype)
        tally(fr.array(x), totals, change)
        same(totals, ufunc.reduce(x.reshape(-1, 3), initial=7, dtype=dtype))
    if dtype[0] == "f":
        tiny, totals = np.finfo(dtype).smallest_subnormal, fr.zeros(3, dtype)
        tally(fr.full(30, tiny), totals, atomic_add)
        same(totals, np.full(3, 10 * tiny))


def test_groups_claim_space_and_loop_together(device):
    @fr.kernel
    def pack(x: In, count: In, cursor: InOut, out: Out, flags: InOut):
        limit = count[0]
        for chunk in groups(limit, 512):
            found, kept = shared_zeros(1, np.int32), shared(512, x.dtype)
            for i in parallel(chunk):
                if x[i] > 0:
                    kept[atomic_add(found, 0, 1)] = x[i]
            start = atomic_add(cursor, 0, found[0])
            while found[0] > 0:
                first = max(found[0] - 100, 0)
                for i in parallel(range(first, found[0])):
                    out[start + i] = kept[i]
                found[0] = first
            if atomic_compare_exchange(flags, 0, 0, 1) == 0:
                atomic_add(flags, 1, atomic_exchange(flags, 2, 9))

    x, cursor, out, flags = (
        sample(2_000_000, "i4"),
        fr.zeros(1, int),
        fr.zeros(2_000_000, "i4"),
        fr.array([0, 0, 5]),
    )
    pack(fr.array(x), fr.array([1_500_001]), cursor, out, flags)
    want = np.sort(x[:1_500_001][x[:1_500_001] > 0])
    assert (cursor.tolist(), flags.tolist()) == ([len(want)], [1, 5, 9])
    np.testing.assert_array_equal(np.sort(np.asarray(out)[: len(want)]), want)


def test_local_arrays_and_bit_functions(device):
    @fr.kernel(boundscheck=False)
    def work(x: In, medians: Out, bits: Out, errors: Out):
        for i in parallel(range(len(medians))):
            window = local(5, x.dtype)
            for k in range(5):
                at = k
                while at > 0 and window[at - 1] > x[i + k]:
                    window[at] = window[at - 1]
                    at -= 1
                window[at] = x[i + k]
            medians[i] = window[2]
            bits[i] = popcount(bitcast(x[i], np.int32)) + popcount(np.int8(-1))
            errors[i] = fma(x[i], x[i], -(x[i] * x[i]))

    x = sample(1004, "f4")
    outputs = [fr.empty(1000, dtype) for dtype in ("f4", "u1", "f4")]
    with fr.trace() as counts:
        work(fr.array(x), *outputs)
    assert counts.waits == 0
    same(outputs[0], np.median(np.lib.stride_tricks.sliding_window_view(x, 5), 1))
    same(outputs[1], np.bitwise_count(x[:1000].view("u4")) + 8)
    same(outputs[2], (x.astype(float) ** 2 - x * x).astype("f4")[:1000])


def test_division_by_zero_gives_numpys_values(device):
    x, out = edges(np.dtype("i4")), fr.empty(16, "i4")
    apply_to_each(fr.array(x), out, lambda n: np.int32(-(2**31)) // n + 7 % n + n // 4 + n % 8)
    with np.errstate(all="ignore"):
        same(out, np.int32(-(2**31)) // x + 7 % x + x // 4 + x % 8)


def test_an_index_out_of_bounds_is_reported_and_harms_nothing(backend):
    @fr.kernel
    def shift(x: In, out: Out, by: int):
        for i in parallel(range(len(x))):
            out[i + by] = x[i]

    whole = fr.zeros(3002)
    for by, index in ((1, 3000), (-1, -1)):
        message = (
            rf"test_language.py:\d+: index {index} is out of bounds "
            r"for axis 0 of out with size 3000\n +out\[i \+ by\]"
        )
        with pytest.raises(IndexError, match=message):
            shift(fr.ones(3000), whole[1:-1], by)
    assert (float(whole[0]), float(whole[-1])) == (0, 0)


def defined_in_a_cell(text, name="<cell>"):
    """Run code as a notebook does, with its source in linecache and in no file."""
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    names = {
        "fr": fr,
        "np": np,
        "math": math,
        "random": random,
        "outside": fr.ones(4),
        **vars(fr.lang),
    }
    exec(compile(text, name, "exec"), names)
    return names["work"]


def test_a_notebook_cell_can_be_run_again(cpu):
    for factor in (2, 3):
        text = "@fr.kernel\ndef work(x: InOut):\n  for i in parallel(range(3)):\n"
        text += f"    x[i] *= {factor}\n"
        x = fr.ones(3)
        defined_in_a_cell(text)(x)
        assert x.tolist() == [factor] * 3


FAULTS = [
    (SyntaxError, "ListComp", "out[i] = [k for k in range(3)][0]"),
    (SyntaxError, "Slice", "out[i] = x[1:][0]"),
    (SyntaxError, "Raise", "raise ValueError"),
    (SyntaxError, "no break", "break"),
    (SyntaxError, "only a helper can return", "return"),
    (SyntaxError, "total belongs to the whole group", "total += x[i]"),
    (SyntaxError, "cannot be nested", "for j in parallel(chunk): pass"),
    (SyntaxError, "outside any parallel loop", "bins = shared(4, int)"),
    (SyntaxError, "calls itself", "out[i] = forever(i)"),
    (TypeError, "out holds int64 and cannot take a float64", "out[i] = x[i]"),
    (TypeError, "an integer is needed", "out[x[i]] = 1"),
    (TypeError, "cannot be written to", "x[i] = 1"),
    (TypeError, "marked Out", "out[i] += 1"),
    (TypeError, "bitwise_and", "out[i] = x[i] & 1"),
    (TypeError, "print cannot be called", "print(x[i])"),
    (TypeError, "would run only once", "print('here')"),
    (TypeError, "would run only once", "out[i] = int(np.random.rand())"),
    (TypeError, "would run only once", "out[i] = random.randrange(9)"),
    (TypeError, "counts in Python", "out[i] = (x[i] > 0) + (i > 0)"),
    (TypeError, "arguments of hypot is 2", "out[i] = math.hypot(x[i], 1, 2)"),
    (TypeError, "arguments of a cast is 1", "out[i] = int(x[i], 2)"),
    (TypeError, "passed as an argument", "out[i] = outside[i]"),
    (SyntaxError, "use an atomic operation", "out[chunk.index] += 1"),
    (OverflowError, "300 is out of bounds for uint8", "out[i] = np.uint8(i) // (x.size + 296)"),
    (OverflowError, "-4 is out of bounds for uint64", "out[i] = min(np.uint64(i), -len(x))"),
    (OverflowError, "400 is out of bounds for int8", "small = np.int8(i); small = 100 * len(x)"),
    (OverflowError, "400 is out of bounds for int8", "v = np.int8(4); v = v * np.int32(100)"),
    (ValueError, "negative power -4", "out[i] = 2 ** -len(x)"),
    (TypeError, "count holds int64", "count = 0; count += x[i]"),
    (NameError, "missing is not defined", "out[i] = missing"),
    (NameError, "may have no value", "out[i] = after"),
    (AttributeError, "no attribute 'sum'", "out[i] = x.sum()"),
    (IndexError, "2 indices", "out[i, 0] = 1"),
    (IndexError, "private array", "out[i] = own[i + 1]"),
]


@pytest.mark.parametrize(("error", "message", "line"), FAULTS)
def test_faults_name_the_file_and_line(cpu, error, message, line):
    text = f"""\
def forever(n):
    return forever(n)
@fr.kernel
def work(x: In, out: Out):
    for chunk in groups(len(x), 64):
        total, own = 0.0, private(chunk, int)
        for i in parallel(chunk):
            {line}
    after = 1
"""
    place = 2 if "forever" in line else 8
    with pytest.raises(error, match=rf"<cell>:{place}: .*{re.escape(message)}"):
        defined_in_a_cell(text)(fr.ones(4), fr.zeros(4, int))


def test_a_python_integer_has_to_fit_unless_it_is_cast(device):
    @fr.kernel
    def brighten(x: In, out: Out, by: int):
        for i in parallel(range(x.size)):
            out[i] = np.clip(x[i] + by, 0, 200) + np.uint8(by + 256)

    x, out = np.arange(99, dtype="u1"), fr.empty(99, int)
    brighten(fr.array(x), out, 150)
    same(out, (np.clip(x + 150, 0, 200) + 150).astype(int))
    with pytest.raises(OverflowError, match="256 is out of bounds for uint8"):
        brighten(fr.array(x), out, 256)


def test_an_output_cannot_be_read_before_the_loop(cpu):
    @fr.kernel
    def subtract_first(x: InOut):
        first = x[0]
        for i in parallel(range(len(x))):
            x[i] -= first

    with pytest.raises(SyntaxError, match="x is read before the loop"):
        subtract_first(fr.ones(9))
    with pytest.raises(TypeError, match="taps is a Const"):
        weigh(fr.ones(9), fr.ones(9), [(0, 1)])


def test_bad_calls_are_refused(device):
    x = fr.ones((2, 2))
    for error, message, args in [
        (TypeError, "y must have dtype float64, not float32", (1, x, x.astype("f4"))),
        (TypeError, "must be a fuseray array", (1, x, np.ones((2, 2)))),
        (TypeError, "scale must be float64", (1j, x, x)),
        (TypeError, "scale must be a number", ("1", x, x)),
        (TypeError, "missing", (1, x)),
        (ValueError, "read-only", (1, x, fr.broadcast_to(x, (2, 2)))),
    ]:
        with pytest.raises(error, match=message):
            scaled_sum(*args)
    with pytest.raises(RuntimeError, match=r"inside an @fr\.kernel"):
        parallel(range(3))

    @fr.kernel
    def greedy(out: Out):
        for _ in groups(1):
            out[0] = shared(10**6, int)[0]

    with pytest.raises(ValueError, match=r"bytes|KiB"):
        greedy(fr.zeros(1))


def test_each_group_starts_from_the_locals_before_the_loop(device):
    @fr.kernel
    def count(out: Out):
        total = 10
        for chunk in groups(len(out)):
            total += chunk.index
            out[chunk.index] = total

    count(out := fr.zeros(50, int))
    same(out, 10 + np.arange(50))
