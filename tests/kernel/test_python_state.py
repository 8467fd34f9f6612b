"""A kernel sees what has changed in Python since its last call."""

import functools
import sys
import types

import numpy as np
import pytest

import fuseray as fr
from fuseray.lang import Const, Out, parallel

RATE = 1.0
settings = types.ModuleType("settings")


@fr.kernel
def fill(out: Out, function: Const):
    for i in parallel(range(len(out))):
        out[i] = function(i)


def values(function):
    fill(out := fr.zeros(2, "f4"), function)
    return out.tolist()


def test_a_global(backend, monkeypatch):
    @fr.kernel
    def scale(out: Out):
        for i in parallel(range(len(out))):
            out[i] = RATE

    for rate in (1.0, 2.0, 0.0, -0.0, 1.0):
        monkeypatch.setattr(sys.modules[__name__], "RATE", rate)
        scale(out := fr.zeros(1, "f4"))
        assert repr(out.item(0)) == repr(rate)
    monkeypatch.delattr(sys.modules[__name__], "RATE")
    with pytest.raises(NameError, match="RATE is not defined"):
        scale(out)


class Model:
    gain = 2

    def __init__(self):
        self.offset = 1

    def shifted(self, x):
        return x + self.offset

    def total(self):
        return sum(each for each in (self.offset, self.gain))


def test_cells_attributes_tables_and_helpers(cpu, monkeypatch):
    model, table, listed, options, flags = Model(), np.array([1, 2]), [1, 2], {"k": 1}, []
    large, cell, settings.step = np.zeros(100_000), 1, 1

    def helper(x, by=1):
        return x + by

    def rebind():
        nonlocal cell
        cell += 1

    def other(x, by=1):
        return x - by

    put = functools.partial(functools.partial, setattr)
    cases = [
        (lambda i: i + cell, rebind),
        (lambda i: i + settings.step, put(settings, "step", 5)),
        (lambda i: i * Model.gain, lambda: monkeypatch.setattr(Model, "gain", 7)),
        (lambda i: model.shifted(i), put(model, "offset", 3)),
        (lambda i: model.total(), put(model, "offset", 4)),
        (lambda i: table[i], lambda: table.fill(8)),
        (lambda i: table.sum() + (table * 2)[i], lambda: table.fill(9)),
        (lambda i: table.T[i], lambda: table.fill(3)),
        (lambda i: listed[i], listed.reverse),
        (lambda i: len(listed), lambda: listed.append(0)),
        (lambda i: 5 in listed, lambda: listed.append(5)),
        (lambda i: large[7], lambda: large.fill(1)),
        (lambda i: options["k"], lambda: options.update(k=2)),
        (lambda i: options.get("j", 0), lambda: options.update(j=2)),
        (lambda i: 1 if flags else 2, lambda: flags.append(0)),
        (lambda i: helper(i), put(helper, "__defaults__", (6,))),
        (lambda i: helper(i), put(helper, "__code__", other.__code__)),
    ]
    for function, change in cases:
        before = values(function)
        assert before == [function(0), function(1)]
        change()
        assert before != values(function) == [function(0), function(1)]


def test_nothing_is_translated_again_while_nothing_changes(cpu, monkeypatch):
    from fuseray._kernel import translate

    model, table, rate = Model(), np.array([1.0, np.nan]), 0.5

    def function(i):
        return table.T[i] * rate + model.total() + np.iinfo(np.int8).max + table.argmin()

    first = values(function)
    monkeypatch.setattr(translate, "Context", None)
    rate = float("0.5")
    np.testing.assert_array_equal(values(function), first)
