"""Imports point down between files too. `lint-imports` checks the order of the packages."""

import re
from graphlib import TopologicalSorter

import grimp
from support import ROOT

SOURCE = ROOT / "src" / "fuseray"


def test_no_files_import_each_other_in_a_cycle():
    """Imports inside functions and under TYPE_CHECKING count. A CycleError names the files."""
    graph = grimp.build_graph("fuseray", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "fuseray._graph.node" in imports["fuseray._graph.walk"]
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_only_subjects_and_optional_libraries_are_imported_by_string():
    """Neither check can see such an import."""
    found = {
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        if re.search(r"import_module\(|__import__\(", path.read_text("utf-8"))
    }
    optional = {"_runtime/libraries/nvidia.py", "io/_libraries.py"}
    assert found == {"__init__.py", "_numpy_names.py", *optional}
