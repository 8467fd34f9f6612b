"""What is fused, what is stored, and what has to be compiled."""

import gc

import numpy as np
import pytest
from support import agree, held_bytes, same, sample
from workloads import SMALL, WORKLOADS, black_scholes, softmax

import fuseray as fr


def traced(program, *hosts):
    arrays = [fr.array(host) for host in hosts]
    with fr.trace() as counts:
        fr.eval(program(fr, *arrays))
    return counts


def small_inputs(name):
    made = (WORKLOADS | SMALL)[name][1](np.random.default_rng(0), 1)
    return [each[:301, :333] if each.ndim == 2 else each[:1001] for each in made]


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads_give_numpys_values(device, name):
    agree(
        WORKLOADS[name][0], *small_inputs(name), rtol=2e-5, atol=2e-4 if name == "nbody" else 2e-5
    )


@pytest.mark.parametrize(
    ("name", "launches"),
    [
        ("black_scholes", 1),
        ("softmax", 1),
        ("sobel", 1),
        ("nbody", 1),
        ("logistic_map", 1),
        ("nearest_centre", 1),
    ],
)
def test_launches_of_workloads(device, name, launches):
    counts = traced(WORKLOADS[name][0], *small_inputs(name))
    assert (counts.launches, counts.waits, counts.host_fallbacks) == (launches, 0, 0)


ONE_KERNEL = {
    "casts and ranges": lambda xp, x: x.astype(int) * xp.arange(50) + xp.full((40, 1), 2.5),
    "views": lambda xp, x: (x + 1).T.reshape(20, 100)[::-1, 3:] * 2,
    "roll and pad": lambda xp, x: xp.pad(xp.roll(x * 2, 3, 1), 2) + xp.pad(x, 2, "reflect"),
    "concat": lambda xp, x: xp.concatenate([x * 2, x + 1], 1) - 1,
    "gathers": lambda xp, x: (
        (x * 2)[xp.arange(39, 0, -2)] + xp.take(x, x[0].astype(int), mode="clip")
    ),
    "producer and consumer of a reduction": lambda xp, x: xp.sqrt(abs(x * 2).max(1)) + 1,
    "several outputs": lambda xp, x: [x + 1, x > 0, (x * 2).astype(np.float32)],
    "several reductions": lambda xp, x: [x.min(1), (x * x).max(1), x.argmax(1)],
    "a cheap value after a broadcast": lambda xp, x: (x[0] * 2)[:, None] + x[1],
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_fuses_into_one_kernel(device, name):
    counts = traced(ONE_KERNEL[name], sample((40, 50)))
    assert (counts.launches, counts.waits) == (1, 0)
    agree(ONE_KERNEL[name], sample((40, 50)))


@pytest.mark.parametrize("shape", [(6, 50), (500, 6)])
def test_a_row_reduction_that_an_earlier_kernel_needs_too(device, shape):
    def program(xp, x):
        centred = x - x.max(axis=1, keepdims=True)
        return centred + centred.sum(axis=0)

    agree(program, sample(shape, "i4"))


@pytest.mark.parametrize("dtype", ["f4", "i2", "i8", "c8"])
@pytest.mark.parametrize("shape", [(3, 20_001), (70, 8192), (700, 37), (5000, 5)])
def test_rows_that_are_swept_several_times(device, dtype, shape):
    """A GPU carries the start of a row from sweep to sweep, and computes the rest again."""

    def program(xp, x):
        shifted = (x - x.max(1, keepdims=True)) * 2
        marks = shifted == shifted.min(1, keepdims=True)
        return shifted + marks * marks.any(1, keepdims=True)

    host = sample(shape, dtype)
    agree(program, host, signed_zeros=False)
    same(program(fr, fr.array(host.T).T), program(np, host), signed_zeros=False)


@pytest.mark.parametrize("dtype", ["f4", "u1", "f8", "c8"])
@pytest.mark.parametrize("step", [3, -1, 2, -3, 7, 16, 17])
def test_evenly_spaced_lanes(device, step, dtype):
    """A CPU picks near lanes from wide accesses, and must leave what lies between them alone."""

    def program(xp, x, square):
        some = x[::step] + x[1:][::step][:1]
        x[::step] += some
        return x, square + square.T, (square[0] == square.T).sum(0)

    agree(program, sample(331 * abs(step), dtype), sample((141, 141), dtype))


def test_a_costly_row_is_cached_or_computed_again(device):
    for shape in (100, 1001), (2, 40_000):
        agree(WORKLOADS["softmax"][0], sample(shape, "f4"), rtol=2e-6)


def test_costly_values_are_stored_and_explained(device):
    x = fr.array(sample(5000))
    costly = fr.exp(fr.sin(x))
    for result, reason in [
        (costly[2:] + costly[1:-1] + costly[:-2], "it is read at several offsets"),
        (costly[:, None] * x[:50], "it is read after a broadcast"),
        (x - x.max(), "it is a reduction"),
    ]:
        with fr.trace() as counts:
            explanation = fr.explain(result)
        assert (counts.launches, counts.compiles, len(explanation.kernels)) == (0, 0, 2)
        assert reason in str(explanation)
        assert explanation.kernels[1].source in str(explanation)


def test_a_new_length_or_scalar_compiles_nothing(device):
    def work(length, factor):
        x, grid = (
            fr.array(sample(length, "f4")),
            fr.array(sample((length // 100 + 40, length % 700 + 40), "f4")),
        )
        fr.eval(black_scholes(fr, x * factor, x + factor, x - 3))
        for result in [
            (x * factor).sum(),
            x - x.mean(),
            fr.roll(x, int(factor) + 1),
            x[3:] - x[:-3],
            fr.pad(x, length // 9),
            softmax(fr, grid),
            grid.sum(0),
            grid[1:, 2:] * grid[:-1, :-2],
        ]:
            fr.eval(result)

    work(900, 2.5)
    if not device.is_gpu:
        # Below the size at which it usually compiles at all, a CPU makes shorter code.
        work(70_500, 2.5)
    with fr.trace() as counts:
        for length, factor in [(1001, 0.0), (64, 1.0), (4096, 3.0), (100_003, 7.5), (1 << 20, 2.0)]:
            work(length, factor)
    assert counts.compiles == 0, counts


def step_one_field(x):
    return (x * 5 + 3) ^ (x >> 2)


def step_two_fields(u, v):
    u = u + (v >> 1) * 3 + 1
    return u, (v ^ u) - (u >> 3)


@pytest.mark.many_kernels
def test_a_long_loop_settles_on_a_few_kernels(device):
    host = sample(300, "u4")
    mine, theirs = [fr.array(host) for _ in range(3)], [host] * 3

    def advance(fields, steps):
        for _ in range(steps):
            fields[:] = step_one_field(fields[0]), *step_two_fields(*fields[1:])

    with fr.trace() as early:
        advance(mine, 1000)
    with fr.trace() as late:
        advance(mine, 3000)
    assert early.compiles <= 8 and late.compiles == 0
    # A device that takes fewer arguments needs more kernels for the same steps.
    assert 0 < late.launches < (300 if device.argument_bytes >= 4096 else 600)
    advance(theirs, 4000)
    for got, want in zip(mine, theirs, strict=True):
        same(got, want)


def test_a_loop_of_costly_steps_is_split_at_one_point_of_its_body(cpu):
    def program(xp, price):
        total = 0
        for step in range(150):
            price = price * xp.exp(0.01 * xp.sin(xp.arange(100.0) + step))
            total = total + price
        return total

    host = sample(100)
    with fr.auto_eval(False):
        total = program(fr, fr.array(host))
    sources = [kernel.source for kernel in fr.explain(total).kernels]
    assert len(sources) > 8 and len(set(sources)) <= 4
    same(total, program(np, host), rtol=1e-13)


@pytest.mark.many_kernels
def test_a_record_of_figures_keeps_no_old_fields_alive(device):
    x, record = fr.array(np.zeros(10_000, "i4")), []
    before = fr.memory.stats().in_use
    for _ in range(1000):
        x = x + 1
        record.append(x.max())
    assert len(fr.explain(record).kernels) < 200
    assert fr.memory.stats().in_use - before < 30 * x.nbytes
    assert [int(each) for each in record[::50]] == list(range(1, 1000, 50))


def test_a_loop_that_is_watched_does_not_redo_its_past(device):
    x = fr.array(sample(1000, "u4"))
    with fr.trace() as counts:
        for _ in range(40):
            x = step_one_field(x)
            int(x.max())
    assert counts.compiles <= 3


def test_a_held_array_is_stored_when_it_is_used_again(device):
    held = fr.exp(fr.array(sample(1000)))
    for factor in (2, 3):
        fr.eval(held * factor)
    assert not fr.explain(held).kernels


def test_a_whole_write_is_lazy_and_a_partial_one_costs_the_slice(device):
    x, y = fr.array(sample(1_000_000)), fr.array(sample(100))
    with fr.trace() as counts:
        x += 1
        x[...] = x * 2
    assert counts.launches == 0
    fr.eval(x)
    elsewhere, gathered = x[5000:5100] * 2, x[[1, 2]]
    fr.eval(gathered)
    gc.collect()
    before = fr.memory.stats().in_use
    with fr.trace() as counts:
        x[:100] = fr.exp(y) + 1
        x[100:200] += y
    assert (counts.launches, fr.memory.stats().in_use) == (2, before)
    overlapping, gathered = x[50:150] + 1, x[[1, 2]]
    x[:100] = 0
    assert fr.memory.stats().in_use < before + 10_000
    assert len(fr.explain(elsewhere, overlapping).kernels) == 1


@pytest.mark.parametrize("keep", ["total", "means"])
def test_pending_work_does_not_keep_dropped_arrays_alive(device, keep):
    frame = np.ones(4_000_000)
    gc.collect()
    start, total, means = fr.memory.stats().in_use, fr.zeros(frame.shape), []
    for _ in range(20):
        if keep == "total":
            total += fr.array(frame)
        else:
            means.append(fr.array(frame).mean())
        assert fr.memory.stats().in_use - start < 300e6 + start / 4
    assert float(total[-1] + sum(means)) == 20


@pytest.mark.many_kernels
def test_more_inputs_than_a_kernel_can_take(device):
    def program(xp, x):
        rows = [row[::-1] if i % 2 else row for i, row in enumerate(x)]
        while len(rows) > 1:
            rows = [a * 3 + b for a, b in zip(rows[::2], rows[1::2], strict=True)]
        return rows

    # The pointers alone would fill a kernel's arguments.
    agree(program, sample((1 << (device.argument_bytes // 8 - 1).bit_length(), 50), "i4"))


def test_intermediates_are_freed_as_the_plan_runs(device):
    u = fr.array(sample((700, 700)))
    fr.memory.release()
    before = held_bytes()
    fr.eval(WORKLOADS["heat"][0](fr, u))
    assert held_bytes() - before <= 2.2 * u.nbytes


def test_indices_past_32_bits(device):
    numbers = fr.arange(2**33).reshape(2**13, 2**20)
    same(
        numbers[::4000, -5:] + 0,
        np.arange(0, 2**13, 4000)[:, None] * 2**20 + np.arange(2**20 - 5, 2**20),
    )
    same(fr.roll(numbers, 1).T.reshape(-1)[:3] + 0, [2**33 - 1, 2**20 - 1, 2**21 - 1])


def counted_up(x, steps):
    for _ in range(steps):
        x = x + 1
    return x


@pytest.mark.many_kernels
@pytest.mark.parametrize("other_steps", [100, 180, 188])
def test_a_loop_is_cut_although_a_deep_array_follows_from_its_start(device, other_steps):
    def program(xp, x):
        deep, x = counted_up(x, other_steps), counted_up(x, 3)
        return deep + x, counted_up(x, 300)

    agree(program, sample(50, "i8"))


@pytest.mark.many_kernels
def test_a_loop_is_cut_although_an_array_from_under_vmap_follows_from_it(device):
    x, kept = counted_up(fr.arange(50), 100), []
    fr.vmap(lambda row: kept.append((row + x).sum()) or row)(fr.ones((2, 50)))
    same(counted_up(x, 300), np.arange(50) + 400)


def test_work_that_follows_a_stored_reduction_reaches_every_row(device):
    """Its kernel has the reduction's axes, but no reduction."""
    for seed, shape in enumerate([(33, 33), (33, 35), (17, 67), (65, 131), (129, 33)]):
        host = np.random.default_rng(seed).integers(0, 1000, shape)

        def centred(xp, x):
            x = x - x.max(1, keepdims=True)
            x = x[:, ::-1] - x
            return xp.concatenate([x, x * 2], 1)

        def by_columns(x):
            x = x - x.max(1, keepdims=True)
            return x - x.max(0, keepdims=True)

        same(centred(fr, fr.asarray(host)), centred(np, host))
        same(by_columns(fr.asarray(host)), by_columns(host))
