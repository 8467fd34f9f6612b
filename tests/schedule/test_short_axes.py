"""Short axes are written out in a kernel: channels, small vectors and short rows."""

import numpy as np
import pytest
from awkward import gravity, swap_colours, unit_vectors
from support import agree, agree_in_every_form, planned_kernels, same, sample
from workloads import nearest_centre, softmax, standardize_columns

import fuseray as fr
from fuseray._codegen.ir import Target
from fuseray._graph.node import LARGE


def rows_of(length, dtype="f4"):
    return sample((LARGE // length + 37, length), dtype)


def kernel_count(program, *hosts):
    return len(fr.explain(program(fr, *map(fr.array, hosts))).kernels)


@pytest.mark.parametrize(
    ("length", "dtype"),
    [
        (3, "f4"),
        (2, "f8"),
        (4, "u1"),
        (7, "f4"),
        (10, "i2"),
        (16, "f4"),
        (5, "c8"),
        (12, "f8"),
        (6, "?"),
    ],
)
def test_records_are_read_and_written_whole(device, length, dtype):
    def program(xp, x, scale):
        top = x.max(1, keepdims=True)
        return (x == top) ^ (x == scale), x + x.sum(1, x.dtype, keepdims=True)

    host = rows_of(length, dtype)
    agree(program, host, host[5], rtol=2e-6 * (dtype == "c8"), atol=2e-6 * (dtype == "c8"))


@pytest.mark.many_kernels
@pytest.mark.parametrize("length", [3, 8, 13])
def test_reductions_of_short_rows(device, length):
    def program(xp, x, whole):
        return x.sum(1), x.argmax(1), x.min(1), whole.argmin(1), whole.prod(1), whole.T.sum(0)

    host = rows_of(length)
    host[::7, 1], host[3] = np.nan, -0.0
    agree_in_every_form(program, host, rows_of(length, "i1") // 32)


@pytest.mark.many_kernels
@pytest.mark.parametrize("length", [2, 3, 7])
def test_reductions_past_and_over_a_short_axis(device, length):
    def program(xp, x, gain):
        scaled = (x - x.max(1, keepdims=True)) * gain
        columns = x * gain
        return [
            columns.sum(0), columns.argmax(0), scaled.sum(), scaled.argmin(), scaled.min(0),
            x - columns.max(0),
        ]  # fmt: skip

    host = rows_of(length, "i4")
    for at in range(6):
        agree(lambda *given, at=at: program(*given)[at], host, host[3])


@pytest.mark.many_kernels
@pytest.mark.parametrize("axis", [-1, 0, 1])
def test_joined_parts(device, axis):
    def program(xp, x, y):
        joined = xp.stack([x + y, x * y, y], axis)
        return xp.roll(joined, 1, axis) - joined, xp.pad(joined, 1, "reflect")

    agree_in_every_form(program, sample((101, 130), "i4"), sample((101, 130), "i4", 1))


@pytest.mark.many_kernels
def test_writes_to_some_channels(device):
    def program(xp, x, gain):
        x[:, 1:] *= gain
        x[5:] += gain.max()
        x[::2, ::-1] -= x[::2].sum(1, x.dtype, keepdims=True)
        x[3:, :] = x[:-3] * x[0]
        return x

    agree(program, sample((LARGE + 1, 4), "i4"), sample(3, "i4"))


@pytest.mark.many_kernels
@pytest.mark.parametrize(
    ("program", "shapes", "count"),
    [
        (softmax, [(5001, 10)], 1),
        (unit_vectors, [(20_001, 3)], 1),
        (swap_colours, [(111, 131, 3)], 1),
        (nearest_centre, [(3001, 16), (19, 16)], 1),
        (nearest_centre, [(9, 3), (5001, 3)], 1),
        (gravity, [(201, 3)], 1),
        (standardize_columns, [(5001, 7)], 3),
    ],
)
def test_programs(device, program, shapes, count):
    hosts = [sample(shape, "f4", seed) for seed, shape in enumerate(shapes)]
    assert kernel_count(program, *hosts) == count
    exact = program(np, *(host.astype("f8") for host in hosts))
    got = program(fr, *map(fr.array, hosts))
    same(got, exact.astype("f4"), rtol=1e-5, atol=1e-6 * np.abs(exact).max())


@pytest.mark.many_kernels
def test_a_short_sum_is_the_same_fused_and_stored(device):
    points, centres = fr.array(sample((3001, 12), "f4")), fr.array(sample((9, 12), "f4", 1))
    distances = ((points[:, None] - centres) ** 2).sum(-1)
    least = distances.min(1, keepdims=True)
    fr.eval(least)
    fr.eval(distances)
    same((distances == least).sum(1), np.ones(3001, int))


@pytest.mark.parametrize(("many", "few"), [(1001, 40), (20_001, 2), (300, 700)])
def test_all_pairs(device, many, few):
    def program(xp, a, b):
        apart = abs(a[:, None] - b)
        return apart.argmin(1), apart.sum(1)

    agree(program, sample(many, "i4"), sample(few, "i4", 1))


@pytest.mark.parametrize("length", [17, 64, 65, 4096 + 64, 4096 + 37])
def test_all_pairs_in_whole_turns_and_a_last_one(cpu, length):
    def program(xp, a, b):
        apart = a[:, None] - b
        return softmax(xp, apart), apart.argmax(1), xp.broadcast_to(a[:, None], apart.shape).sum(1)

    agree(program, sample(9), sample(length, seed=1), rtol=1e-12)


@pytest.mark.many_kernels
@pytest.mark.parametrize(("shape", "axis"), [((4200, 8, 24), 2), ((20, 4200, 8), 0)])
def test_short_rows_of_a_long_reduction(device, shape, axis):
    def program(xp, x):
        totals = x.sum(axis)
        return totals - totals.max(1, keepdims=True)

    agree(program, sample(shape, "i1"))


def planned(result, language, argument_bytes):
    return planned_kernels([result], Target(language), argument_bytes)


def minkowski(xp, a, b):
    return (abs(a[:, None] - b) ** 1.5).sum(-1).min(1)


@pytest.mark.parametrize("target", [("opencl", 1024), ("cuda", 4096), ("llvm", 4096)])
@pytest.mark.parametrize(
    ("program", "others"), [(nearest_centre, 10), (nearest_centre, 16), (minkowski, 50)]
)
def test_the_differences_of_all_pairs_are_never_stored(cpu, program, others, target):
    result = program(fr, fr.empty((3000, 16), "f4"), fr.empty((others, 16), "f4"))
    stored = [node for each in planned(result, *target) for node in each.description.stored]
    assert max(node.size for node in stored) <= 3000 * others


@pytest.mark.many_kernels
def test_a_costly_row(device):
    a, b = sample((300, 16)), sample((20, 16), seed=1)
    same(
        minkowski(fr, fr.array(a, "f4"), fr.array(b, "f4")), minkowski(np, a, b).astype("f4"), 1e-5
    )


@pytest.mark.many_kernels
def test_nested_short_sums_fit_opencl(device):
    host = sample((16, 16, 301), "i8")
    assert planned(fr.array(host).sum(0).sum(0), "opencl", 1024)
    agree(lambda xp, x: x.sum(0).sum(0), host)


def test_costly_work_after_a_join_is_not_repeated_in_the_code(cpu):
    joined = fr.concatenate([fr.empty((5000, 8), "f4"), fr.empty((5000, 8), "f4")], 1)
    (kernel,) = planned(sum(fr.sin(joined * k) for k in range(20)), "cuda", 4096)
    assert len(kernel.description.fused.steps) < 200


def test_opencl_kernels_stay_small_enough_for_pocl(cpu):
    points, centres = fr.empty((3000, 16), "f2"), fr.empty((12, 16), "f2")
    result = nearest_centre(fr, points, centres)
    assert max(len(each.program.source) for each in planned(result, "opencl", 1024)) < 200_000
