"""A kernel is the function that was imported, whatever has happened to its file since."""

import importlib
import os
import sys

import pytest
from support import run_python

import fuseray as fr

KERNEL = """
import fuseray as fr
from fuseray.lang import Out, parallel
def helper(i):
    return i + 1
@fr.kernel
def fill(out: Out, function: fr.lang.Const = helper):
    for i in parallel(range(len(out))):
        out[i] = function(i) * 10
"""


@pytest.fixture
def path(tmp_path, monkeypatch, cpu):
    """A module that was written before the program started."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (path := tmp_path / "edited.py").write_text(KERNEL)
    os.utime(path, (0, 0))
    yield path
    sys.modules.pop("edited", None)


def filled(kernel, *function):
    kernel(out := fr.zeros(2, int), *function)
    return out.tolist()


@pytest.mark.parametrize("edit", [("+ 1", "+ 2"), ("* 10", "- 10"), ("def", "\ndef"), ("(", "")])
def test_an_edit_before_the_first_call_is_not_run(path, edit):
    module = importlib.import_module("edited")
    path.write_text(KERNEL.replace(*edit))
    assert filled(module.fill) == [10, 20]


def test_a_reloaded_module_has_the_new_kernel(path):
    old = (module := importlib.import_module("edited")).fill
    path.write_text(KERNEL.replace("+ 1", "+ 2"))
    assert filled(importlib.reload(module).fill) == [20, 30] and filled(old) == [10, 20]


def test_a_helper_whose_source_is_gone_is_refused(path):
    (other := path.with_name("edited_helper.py")).write_text("def helper(i):\n    return i + 5")
    exec(compile(other.read_text(), other, "exec"), namespace := {})
    other.write_text("def helper(i):\n    return i + 6")
    with pytest.raises(OSError, match="has been edited since helper was imported"):
        filled(importlib.import_module("edited").fill, namespace["helper"])


def test_a_script_under_fuseray_run_is_edited_while_it_runs(path):
    edit = "open(__file__, 'w').close()\nfill(out := fr.zeros(2, int))\nprint(out.tolist())"
    path.write_text(KERNEL + edit)
    command = "import sys; from fuseray._cli import main; main(sys.argv[1:])"
    assert run_python(command, "run", path, FUSERAY_DEVICE="cpu").stdout == "[10, 20]\n"
