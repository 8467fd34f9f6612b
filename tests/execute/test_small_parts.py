"""With default settings, NumPy reads and writes small parts of large arrays where they lie."""

import numpy as np
import pytest
from support import agree, sample

import fuseray as fr
from fuseray._runtime.cpu.device import EAGER_BELOW


@pytest.fixture(autouse=True)
def default_settings(cpu, monkeypatch):
    monkeypatch.setattr(cpu, "eager_below", EAGER_BELOW)


WRITES = {
    "element": lambda xp, x, row: x.__setitem__((3, 4), 9),
    "through a view": lambda xp, x, row: row.__setitem__(4, 9),
    "in place": lambda xp, x, row: row.__iadd__(1),
    "out": lambda xp, x, row: xp.sin(row, out=row),
    "indices": lambda xp, x, row: row.__setitem__([1, 1, 5], [7, 8, 9]),
    "at": lambda xp, x, row: xp.add.at(x[3], [1, 1], 2),
    "of the base by indices": lambda xp, x, row: x.__setitem__((3, xp.arange(3)), 2),
    "mask": lambda xp, x, row: row.__setitem__(row > 0, 0),
    "sort": lambda xp, x, row: row.sort(),
    "whole": lambda xp, x, row: x.__imul__(2),
    "whole from itself": lambda xp, x, row: x.__setitem__(..., x[::-1] + x.T),
    "whole mask": lambda xp, x, row: x.__setitem__(x > 0, 0),
    "large part": lambda xp, x, row: x.__setitem__(slice(1, None), x[:-1]),
    "pending value": lambda xp, x, row: row.__setitem__(..., x.max(0)),
    "scalar index": lambda xp, x, row: x.__setitem__((row.argmax() * 0 + 3, np.int64(2)), row[0]),
}


@pytest.mark.parametrize("name", WRITES)
def test_views_see_writes_and_earlier_results_do_not(name):
    def program(xp, x):
        x += 1
        row, column, element = x[3], x.T[4, ::-1], x[3, 4]
        earlier = [x * 2, x[1:, 2:] + 1, row + 1, x[[3, 0]], x.copy(), x + row]
        WRITES[name](xp, x, row)
        return [x, row, column, element, x[3, 4], row[None, 2:].T * 1, *earlier]

    agree(program, sample((150, 150)), rtol=1e-15)


def test_loops_over_elements_and_slices_launch_nothing():
    x = fr.zeros((200, 200))
    x[0] = 1
    with fr.trace() as counts:
        for i in range(1, 200):
            x[i, 1:] = x[i - 1, :-1] + x[i - 1, 1:]
            x[i, 0] = x[i - 1, 0]
    assert (counts.launches, float(x[3, 5])) == (0, 8)


def test_a_whole_write_is_lazy_again_once_the_views_are_gone():
    x = fr.zeros((200, 200))
    x[0, 0] = x[1].sum() + 1
    with fr.trace() as counts:
        x += 1
        x *= 2
        assert float(x.max()) == 4
    assert counts.launches <= 2


def test_scalars_are_quiet_snapshots():
    x = fr.array([127, 0], "i1")
    first, total = x[0], x[0]
    total += 1
    x[0] = 5
    assert [int(each) for each in (first, total, first // x[1], -total)] == [127, -128, 0, -128]
    view = first[...]
    assert (view.shape, (first / x[1]).item()) == ((), np.inf)


def test_a_write_through_a_mirror_spares_work_that_is_still_pending():
    def program(xp, x):
        found = []
        for step in range(3):
            x[0, 0] = x[1, 1]
            x[1:, 1:] = x[:-1, :-1] * 2
            found.append(x + step if step == 1 else float(x.max()))
            x[0, :] = x[1, :]
        return [x, found[1]]

    agree(program, sample((150, 150)))


@pytest.mark.parametrize("dtype", ["f4", "c16", "i2"])
def test_numbers_that_come_again_give_the_same(dtype):
    host = sample((5,), dtype)
    x = fr.asarray(host)
    for number in [0.0, -0.0, 0.1, 3, 3.0, 1e300, np.nan] * 2 + [n / 7 for n in range(200)]:
        with np.errstate(all="ignore"):
            wanted = [host + number, number - host, np.maximum(host.real, number)]
        found = [x + number, number - x, fr.maximum(x.real, number)]
        for got, want in zip(found, wanted, strict=True):
            assert (got.dtype, got.tobytes()) == (want.dtype, want.tobytes()), number
    assert np.signbit([(fr.ones(2) * zero).tolist()[0] for zero in (0.0, -0.0)]).tolist() == [0, 1]


def test_a_call_with_keywords_that_comes_again_gives_the_same():
    def program(xp, x):
        found = []
        for axis in (0, 1, (0, 1), None):
            found += [xp.sum(x, axis=axis), xp.clip(x, min=x[0], max=1), xp.sum(x), x[:0].sum()]
            found += [xp.zeros(len(found) ** 4, dtype=int), xp.linalg.norm(x[0]), x.max()]
        return found

    agree(program, sample((4, 5)), rtol=1e-15)


@pytest.mark.parametrize("length", [30_000, 1_100_000])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999, 1])
def test_masks_of_any_density_on_a_part_of_an_array(length, share):
    def program(xp, pair):
        x, v = pair
        x += 0.0
        chosen, earlier = x < share, x + v
        taken = [v[chosen], (x * 2)[::-1][chosen], xp.flatnonzero(chosen), v[:0][chosen[:0]]]
        v[chosen] *= -0.5
        x[chosen] = 2
        v[v < -0.25] = x[0]
        return [pair, earlier, *taken]

    agree(program, np.random.default_rng(0).random((2, length)))


def test_what_a_mask_follows_from_is_computed_once():
    z = fr.asarray(np.arange(50_000.0)) * 2
    with fr.trace() as counts:
        chosen = z[z > 99_990]
    assert (counts.launches, chosen.tolist()) == (1, [99_992, 99_994, 99_996, 99_998])
