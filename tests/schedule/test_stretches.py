"""A CPU's plain turns between seams, its records, and its bands of rows."""

from dataclasses import replace

import numpy as np
import pytest
from support import agree, sample

import fuseray as fr
from fuseray._execute import plan_cache
from fuseray._schedule import passes
from fuseray._schedule.passes import target_of


@pytest.fixture(params=[16, 32, 64], autouse=True)
def any_processor(request, cpu, monkeypatch):
    """LLVM makes vectors of any width from those that this processor has."""
    target = replace(target_of(cpu), streams_from=0, vector_bytes=request.param)
    monkeypatch.setattr(passes, "target_of", lambda on: target)
    monkeypatch.setattr(plan_cache.plans, "entries", {})
    monkeypatch.setattr(plan_cache.forms, "entries", {})


def test_stretches_end_at_seams_and_borders():
    def program(xp, a):
        thin = xp.concatenate([a[:, -1:], a[:, 2:], a[:, :1]], 1)
        halves = xp.concatenate([a[:, 300:], a[::-1, :300]], 1)
        return thin + halves * xp.roll(a, 77, 1), xp.pad(a, ((1, 1), (40, 3)), "reflect")

    agree(program, sample((70, 701), "i4"))


@pytest.mark.parametrize(("fields", "dtype"), [(3, "u1"), (3, "f8"), (4, "i4"), (7, "i4")])
def test_records_and_single_fields(fields, dtype):
    def program(xp, a, b):
        return a * b, a[:, -1] + a[:, 0]

    agree(program, sample((12289, fields), dtype), sample(fields, dtype, 1))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1031, 45), "f4"), ((523, 32), "c16"), ((170, 97), "?"), ((131, 90, 3), "i2")],
)
def test_transposed_operands(shape, dtype):
    def program(xp, a, b):
        return xp.ascontiguousarray(xp.where(b == 0, xp.rot90(a), xp.rot90(a, -1)))

    a = sample(shape, dtype)
    agree(program, a, sample(a.swapaxes(0, 1).shape, "i1", 1) % 2)


@pytest.mark.parametrize(("rows", "columns"), [(33, 1100), (3001, 75)])
def test_columns_are_reduced_in_bands(rows, columns):
    def program(xp, a, b):
        return (a * b.T).sum(0), (a + b.T).argmax(0), (a > 0).sum(0), (a // 2).max(0)

    agree(program, sample((rows, columns), "i2"), sample((columns, rows), "i2", 1))


def test_equal_rows_give_equal_results_wherever_they_start():
    """The rows are longer than what is kept of them from one sweep to the next."""
    row = np.random.default_rng(0).random(16411, "f4")
    e = fr.exp((x := fr.array(np.tile(row, (64, 1)))) - x.max(1, keepdims=True))
    got = e / e.sum(1, keepdims=True)
    del e
    got, want = np.asarray(got), np.exp(row.astype(float))
    np.testing.assert_allclose(got[0], want / want.sum(), rtol=1e-6)
    assert (got == got[0]).all()


@pytest.mark.parametrize("dtype", ["?", "u2", "f4", "c16"])
def test_long_sums_keep_their_precision(dtype):
    host = np.full((3, 70_001), 65535.1).astype(dtype)
    want = host.astype(np.clongdouble).sum(1)
    got = np.asarray(fr.array(host).sum(1))
    assert (abs(got - want) <= 2 * np.spacing(abs(got)) * (got.dtype.kind in "fc")).all()
