"""How often a region is compiled, and when it is given up."""

import numpy as np
import pytest

import fuseray as fr
from fuseray._transforms.regions import jit, sites


@pytest.fixture(autouse=True)
def default_mode(monkeypatch):
    monkeypatch.setenv("FUSERAY_JIT", "")


def as_under_run(function):
    """Count the work before compiling, as `fuseray run` does."""
    return jit.with_policy(function, sites.Policy())


def sites_of(function):
    return [each for each in function.__code__.co_consts if type(each) is sites.Site]


def decay(a, t):
    for i in range(len(a)):
        a[i] = a[i] * t + i
    return a


def test_sizes_are_left_open_although_types_alternate():
    compiled = fr.jit(decay)
    for n in range(50, 57):
        for t in (0.5, np.float64(0.5)):
            np.testing.assert_array_equal(compiled(np.ones(n), t), decay(np.ones(n), t))
    site = sites_of(compiled)[0]
    assert (site.entries, len(site.variants)) == (14, 4)


COLUMNS = 3


def scratch(n, columns):
    if columns == 1:
        return np.zeros(n)
    return np.zeros((n, columns))


def fill(n, steps):
    total = 0.0
    for step in range(steps):
        a = scratch(n, COLUMNS)
        a[:, 1] = step
        total += a.sum()
    return total


def test_an_integer_that_chooses_a_rank_stays_fixed_while_others_vary():
    compiled, calls = fr.jit(fill), [(10, 50), (20, 50), (20, 60), (30, 70)]
    assert [compiled(*each) for each in calls] == [fill(*each) for each in calls]
    assert sites_of(compiled)[0].entries == len(calls)


def advance(u, end):
    t = 0.0
    while t < end:
        u[1:] += 0.001 * u[:-1]
        t += u[0]
    return u


def test_the_first_turn_of_a_while_loop_gets_no_variant_of_its_own():
    compiled = as_under_run(advance)
    for _ in range(3):
        np.testing.assert_array_equal(compiled(np.ones(8), 50_000), advance(np.ones(8), 50_000))
    site = sites_of(compiled)[0]
    assert (site.entries, len(site.variants)) == (3, 1)


def two_stores(a, b, c, d):
    for _ in range(20):
        a[:] = b + 1
        c[:] = d * 0.5


@pytest.mark.parametrize(("long_code", "wrong_guesses"), [(0, 1), (10**9, 2)])
def test_long_code_makes_no_second_wrong_guess(long_code, wrong_guesses, monkeypatch, tmp_path):
    monkeypatch.setenv("FUSERAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sites, "_LONG_CODE", long_code)
    compiled, ours, theirs = fr.jit(two_stores), np.arange(400.0), np.arange(400.0)
    for starts in (0, 100, 200, 300), (1, 0, 200, 300), (0, 100, 200, 300), (0, 100, 201, 200):
        compiled(*(ours[at : at + 100] for at in starts))
        two_stores(*(theirs[at : at + 100] for at in starts))
        np.testing.assert_array_equal(ours, theirs)
    lessons = sites_of(compiled)[0].family.lessons
    assert sum(type(each) is tuple for each in lessons) == wrong_guesses


def opaque(a):
    with np.printoptions():
        return np.var(a) + np.std(a)


def mostly_opaque(a):
    b = opaque(a)
    return opaque(b * a + 1)


def partly_opaque(a):
    b = opaque(a)
    for_later = np.var(a * b + 1) + np.std(a * b - 1)
    return for_later * np.mean(a * a + b)


@pytest.mark.parametrize(("function", "is_kept"), [(mostly_opaque, False), (partly_opaque, True)])
def test_a_split_region_is_kept_only_if_its_parts_save_enough(function, is_kept):
    compiled, a = as_under_run(function), np.arange(8.0)
    results = [compiled(a) for _ in range(8000)]
    np.testing.assert_allclose(results, function(a), rtol=1e-13)
    (site,) = sites_of(compiled)
    assert site._splits > 0
    assert site.on == is_kept


class Grid:
    def __init__(self):
        self.vars, self.dir = np.zeros((2, 100)), 1


def sweep(grid):
    for dir in range(2):
        for i in range(100):
            grid.vars[dir, i] = i * dir + grid.dir
    return grid.vars


def test_variables_and_attributes_may_be_named_like_vars_and_dir():
    compiled = fr.jit(sweep)
    np.testing.assert_array_equal(compiled(Grid()), sweep(Grid()))
    assert sites_of(compiled)[0].entries == 1


def through_module(n):
    import builtins

    _unused, seen = 7, []
    for i in range(n):
        seen.append(sorted(builtins.vars()) * (i + 1 - i))
    return seen


def through_parameter(n, dir=dir):
    _unused, seen = 7, []
    for i in range(n):
        seen.append(dir() * (i + 1 - i))
    return seen


@pytest.mark.parametrize("function", [through_module, through_parameter])
def test_a_call_of_such_a_name_still_sees_the_frame(function, always):
    assert fr.jit(function)(3) == function(3)
