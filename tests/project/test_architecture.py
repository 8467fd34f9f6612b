"""What the pages for contributors say of the code is true."""

import doctest
import inspect
import re
from pkgutil import iter_modules, resolve_name

import pytest
from support import ROOT

from fuseray._graph import batches, kinds
from fuseray._graph.node import Kind
from fuseray._runtime.cpu.device import EAGER_BELOW

SOURCE = ROOT / "src" / "fuseray"
PAGE = (ROOT / "docs" / "architecture.md").read_text("utf-8")
BOTH_PAGES = PAGE + (ROOT / "CONTRIBUTING.md").read_text("utf-8")


class AnyProcessor(doctest.OutputChecker):
    """The width of a vector, and with it the numbers of values, depend on the processor."""

    def check_output(self, want, got, optionflags):
        want, got = (re.sub(r"(\bv|%t|\dx|<)\d+", r"\1", text) for text in (want, got))
        return super().check_output(want, got, optionflags)


def test_each_stage_prints_what_the_page_shows(cpu, monkeypatch):
    monkeypatch.setattr(cpu, "eager_below", EAGER_BELOW)
    session = doctest.DocTestParser().get_doctest(PAGE, {}, "architecture.md", None, 0)
    results = doctest.DocTestRunner(AnyProcessor(), False, doctest.ELLIPSIS).run(session)
    assert results.attempted > 20 and not results.failed


def test_the_kind_on_the_page_works_on_each_device(device):
    (example,) = re.findall(r"### Add a kind.*?```python\n(.*?)```", PAGE, re.DOTALL)
    exec(example, {"__name__": __name__})


def test_the_paths_exist():
    paths = re.findall(r"`([\w/]+\.py|_\w+/[\w/]+)`", BOTH_PAGES)
    assert len(paths) > 40
    missing = [x for x in paths if not (ROOT / x).exists() and not any(SOURCE.rglob(x))]
    assert not missing


@pytest.mark.parametrize(("name", "path"), re.findall(r"`(\w+)`\s+in\s+`(_\S+\.py)`", BOTH_PAGES))
def test_a_name_is_in_its_file(name, path):
    module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    assert hasattr(resolve_name(f"fuseray.{module}"), name)


def test_the_table_has_every_kind():
    modules = [resolve_name(f"{kinds.__name__}.{x.name}") for x in iter_modules(kinds.__path__)]
    found = {
        name
        for module in (*modules, batches)
        for name, each in inspect.getmembers(module, inspect.isclass)
        if issubclass(each, Kind)
    }
    table = PAGE.partition("| Kind |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", "".join(row.split("|")[1] for row in table.split("\n")[1:]))
    assert set(listed) == found - {"Kind", "Layout"}
