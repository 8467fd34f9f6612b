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
