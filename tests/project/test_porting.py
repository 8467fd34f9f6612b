"""The porting guide is complete, its names exist, and its recipes give ArrayFire's results."""

import ast
import csv
import functools
import inspect
import re
from fnmatch import fnmatchcase

import numpy as np
import pytest
from support import ROOT, SHARED, same, sample

import fuseray as fr

GUIDE = (ROOT / "docs" / "porting.md").read_text("utf-8")
FUNCTIONS = GUIDE[GUIDE.index("### Arrays") : GUIDE.index("## Environment variables")]
ROWS = [line.split("|")[1:-1] for line in FUNCTIONS.splitlines() if line.startswith("| `")]
UNCHANGED = re.search(r"These keep their names:(.*?)\n\n", GUIDE, re.DOTALL)[1]
needs_facts = pytest.mark.skipif(not SHARED.exists(), reason="../shared is absent")


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def find(name):
    first, *rest = name.split(".")
    return functools.reduce(
        getattr, rest, fr.ones(1) if first in ("a", "b") else getattr(fr, first)
    )


def test_every_name_resolves_and_takes_its_keywords(cpu):
    recipes = [each for row in ROWS if len(row) == 3 for each in spans(row[1])] + spans(UNCHANGED)
    assert len(recipes) > 300
    for recipe in recipes:
        tree = ast.parse(recipe, mode="eval").body
        if isinstance(tree, ast.Name | ast.Attribute):
            find(recipe)
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            function = find(ast.unparse(call.func))
            inspect.signature(function).bind_partial(**{each.arg: 0 for each in call.keywords})


@needs_facts
def test_every_function_of_arrayfire_has_a_row():
    patterns = [each for row in ROWS for each in spans(row[0])] + spans(UNCHANGED)
    with open(SHARED / "arrayfire-functions.tsv", encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    names = {
        re.sub(r"^af_|(_all_array|_all|_inplace|_v2)+$", "", name)
        for row in rows
        for name in row["arrayfire"].split(",")
    }
    assert not [name for name in names if not any(fnmatchcase(name, each) for each in patterns)]


@needs_facts
def test_every_variable_of_arrayfire_has_a_row():
    facts = (SHARED / "arrayfire-facts.md").read_text("utf-8")
    assert set(re.findall(r"`(AF_\w+)`", facts)) == set(re.findall(r"`(AF_\w+)`", GUIDE))


def run(recipe, **values):
    assert f"`{recipe}`" in GUIDE
    return eval(recipe, {name: getattr(fr, name) for name in [*fr.__all__, "fft"]} | values)


def test_recipes_follow_arrayfires_definitions(cpu):
    host = sample((6, 4))
    a = fr.asarray(host)
    columns_first = np.concatenate(list(host.T))
    same(run('flatnonzero(a.ravel(order="F"))', a=a > 0), np.flatnonzero(columns_first > 0))
    same(run("fft.rfft2(a, axes=(1, 0))", a=a), np.fft.fft2(host)[:4], atol=1e-12)
    counts, _ = run(
        "histogram(a.clip(low, high), bins, (low, high))", a=a, low=-0.1, high=0.1, bins=2
    )
    assert counts.tolist() == [(host < 0).sum(), (host >= 0).sum()]
