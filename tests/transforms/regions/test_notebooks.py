"""`%load_ext fuseray`. IPython changes much of its process, so it gets one of its own."""

import re

import pytest
from support import run_python

SESSION = r"""
import gc
from IPython.core.interactiveshell import InteractiveShell
import fuseray as fr
from fuseray._transforms.regions.sites import Site

shell = InteractiveShell.instance()

def run(cell):
    with fr.trace() as counts:
        result = shell.run_cell(cell, store_history=True)
    result.raise_error()
    return result.result, counts.regions > 0

LOOP = "s = 0\nfor i in range(10**6):\n    s += i * i % 7\ns"
assert run(LOOP) == (1999998, False)
run("%load_ext fuseray")
assert run(LOOP) == run("%%time\n" + LOOP) == (1999998, True)
assert run("import asyncio\nawait asyncio.sleep(0)\n" + LOOP) == (1999998, True)
run("def f(n):\n    s = 0\n    for i in range(n):\n        s += i * i % 7\n    return s")
assert run("%%fuseray_profile\nf(10**8)")[1]
assert run("import fuseray as fr\n[row.ran for row in fr.explain(f, 9).rows]")[1]

failed = shell.run_cell("import numpy as np\na = np.ones(10**6)\nfor i in range(10**7):\n a[i] = i")
assert type(failed.error_in_exec) is IndexError
assert run("i, a[-1]")[0] == (10**6, 10**6 - 1)

def sites_after_edits():
    for edit in range(3):
        run(f"def g(n):\n    for i in range(n):\n        a[i] = i + {edit}\ng(10**6)")
        run(f"def h(v):\n for i in range(len(v)):\n  v[i] += {edit}\nb = h(np.ones(10**6))")
    while gc.collect():
        pass
    return sum(type(each) is Site for each in gc.get_objects())

assert sites_after_edits() == sites_after_edits()
run("%reload_ext fuseray")
assert run(LOOP) == (1999998, True)
run("%unload_ext fuseray")
assert run(LOOP) == (1999998, False)
"""


def test_a_session(tmp_path):
    pytest.importorskip("IPython")
    output = run_python(SESSION, IPYTHONDIR=tmp_path, FUSERAY_JIT="auto").stdout
    assert re.search(r":3-4 +compiled, [\w ]+  for i in range", output)
