"""Code that is kept on disk runs only for the program, and the versions, that it was made for."""

import importlib
import sys

import numpy as np
import pytest
from loop_programs import define

import fuseray as fr
from fuseray._runtime.cpu import llvm
from fuseray._transforms.regions.native import records
from fuseray._transforms.regions.python import sources

PROGRAM = """
from math import floor as rounded
TABLE, SCALE = (1.5, 2.5), 2
class Body:
    mass = 3.0
    def energy(self, x):
        return self.mass * x
def adder(step):
    def add(x):
        return x + step
    return add
shifted = adder(4.0)
def innermost(x):
    return x * SCALE + TABLE[1]
def helper(x, offset=5.0, *, factor=6.0):
    return (innermost(x) + offset) * factor + np.copysign(1.0, 0.0)
def f(a):
    body = Body()
    for i in range(len(a)):
        a[i] = helper(a[i]) + body.energy(shifted(a[i])) + rounded(a[i] / 4) - np.square(i)
    return a
"""
EDITS = {
    "the loop": ("- np.square", "+ np.square"),
    "a helper": ("(x) + offset", "(x) - offset"),
    "a helper's helper": ("x * SCALE", "x / SCALE"),
    "the sign of a zero": ("1.0, 0.0", "1.0, -0.0"),
    "a default": ("offset=5.0", "offset=7.0"),
    "a keyword's default": ("factor=6.0", "factor=7.0"),
    "a method": ("mass * x", "mass + x"),
    "a class's attribute": ("mass = 3.0", "mass = 7.0"),
    "a closure's variable": ("adder(4.0)", "adder(7.0)"),
    "a global integer": ("2.5), 2", "2.5), 7"),
    "a tuple's item": ("2.5)", "7.5)"),
    "an import": ("floor as", "ceil as"),
}


@pytest.fixture(autouse=True)
def folder(always, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSERAY_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    records._versions.cache_clear()


def is_compiled_anew(function):
    """Compare a function that has not been called, and so can find its code only on disk."""
    with fr.trace() as counts:
        got = fr.jit(function)(np.arange(9.0))
    assert counts.regions and got.tolist() == function(np.arange(9.0)).tolist()
    return counts.compiles > 0


def test_each_edit_is_seen():
    assert is_compiled_anew(define(PROGRAM)) and not is_compiled_anew(define(PROGRAM))
    before = define(PROGRAM)(np.arange(9.0)).tolist()
    for what, edit in EDITS.items():
        edited = define(PROGRAM.replace(*edit))
        assert edited(np.arange(9.0)).tolist() != before, what
        is_compiled_anew(edited)


@pytest.mark.parametrize(
    ("module", "name"),
    [(np, "__version__"), (sources, "__version__"), (sys, "version"), (llvm, "VERSION")],
    ids=["NumPy", "fuseray", "Python", "LLVM"],
)
def test_an_upgrade_compiles_again(module, name, monkeypatch):
    assert is_compiled_anew(define(PROGRAM))
    monkeypatch.setattr(module, name, getattr(module, name) + "1")
    records._versions.cache_clear()
    assert is_compiled_anew(define(PROGRAM))


def test_an_entry_with_the_whole_content_of_another_is_refused(folder):
    programs = PROGRAM, PROGRAM.replace(*EDITS["the loop"])
    assert all(is_compiled_anew(define(each)) for each in programs)
    entries = sorted(folder.iterdir())
    contents = [each.read_bytes() for each in entries]
    for entry, content in zip(entries, contents[1:] + contents[:1], strict=True):
        entry.write_bytes(content)
    assert all(is_compiled_anew(define(each)) for each in programs)


def test_a_module_that_is_edited_and_reloaded(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path, text = tmp_path / "reloaded.py", "import numpy as np" + PROGRAM
    path.write_text(text)
    module = importlib.import_module("reloaded")
    try:
        assert is_compiled_anew(module.f)
        path.write_text(text.replace(*EDITS["the loop"]) + "\n")
        edited = importlib.reload(module).f
        assert is_compiled_anew(edited)
    finally:
        del sys.modules["reloaded"]
