"""What shares memory in NumPy shares it here, so that no write lands in a copy."""

import multiprocessing

import numpy as np
import pytest
from support import agree, sample

import fuseray as fr


@pytest.mark.parametrize("shape", [(3, 4), (300, 70)])
def test_column_order_is_kept_so_that_ravel_is_a_view(backend, shape):
    def program(xp, x):
        columns = xp.asfortranarray(x)
        made = [xp.zeros_like(columns), xp.full_like(columns, 2), columns + 1, xp.copy(columns)]
        for each in made:
            each.ravel("F")[:3] = 7
        return made

    agree(program, sample(shape, "f4"))


@pytest.mark.parametrize("length", [0, 10, 10_000, 20_000])
def test_a_view_may_have_more_elements_than_its_base(backend, length):
    def program(xp, z):
        parts, octets = (
            z.view("f4"),
            z.reshape(2, -1).T[:, :1].view("u1") if length else z.view("u1"),
        )
        parts += 1
        octets &= 0xF0
        return z, parts, xp.empty((0, 3), "i4", order="F").view("u1")

    agree(program, sample(length, "c8"))


@pytest.mark.parametrize("length", [4, 20_000])
def test_memory_that_processes_share_is_written(backend, length):
    shared = multiprocessing.RawArray("f", length)
    values = fr.frombuffer(shared, "f4")
    values[1:] = 1
    values *= 3
    assert list(shared) == [0] + [3] * (length - 1)


def test_a_library_that_keeps_an_array_sees_later_writes(cpu):
    points = fr.zeros((3, 2))
    path = pytest.importorskip("matplotlib.path").Path(points)
    points += 1
    assert path.vertices.sum() == 6


@pytest.mark.parametrize("name", ["pandas", "xarray", "masked", "long double"])
def test_an_update_by_another_librarys_array_is_in_place(backend, name):
    values = np.arange(4, dtype="f4")
    other = {
        "pandas": lambda: pytest.importorskip("pandas").Series(values),
        "xarray": lambda: pytest.importorskip("xarray").DataArray(values),
        "masked": lambda: np.ma.masked_equal(values, 2),
        "long double": lambda: values.astype(np.longdouble),
    }[name]()

    def program(xp, x):
        before, row = x + 0, x[1]
        row += other
        x[0] *= other
        return x, before

    agree(program, sample((3, 4), "f4"))
