"""The cases of ArrayFire's test data, for parametrised tests."""

import functools
import json

import numpy as np
import pytest
from support import SHARED

DATA = SHARED / "arrayfire-data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="../shared/arrayfire-data is absent")


class Case:
    """An entry of cases.json, with its fields as attributes and its arrays loaded on demand."""

    def __init__(self, entry):
        self.entry = entry
        self.id, self.operation, self.params = entry["id"], entry["operation"], entry["params"]
        self.dtypes, self.tolerance = entry["dtypes"], entry["tolerance"]

    @property
    def inputs(self):
        """The arrays as they are stored, often as uint8: cast them before the call."""
        return _load(self.entry["inputs"])

    @property
    def expected(self):
        return _load(self.entry["expected"])


def _load(entries):
    arrays = {}
    for name, entry in entries.items():
        with np.load(DATA / entry["file"]) as archive:
            arrays[name] = archive[entry["key"]]
    return arrays


@functools.cache
def _all_cases():
    return [Case(entry) for entry in json.loads((DATA / "cases.json").read_text())["cases"]]


def each_case(*operations, where=lambda case: True):
    """Parametrise a test's `case` with the cases of these operations that `where` accepts."""
    if not DATA.exists():
        return pytest.mark.parametrize("case", [pytest.param(None, marks=needs_data)])
    chosen = [case for case in _all_cases() if case.operation in operations and where(case)]
    assert chosen, f"no case of {operations}"
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.id)


def photo(name):
    """Return one of the photographs as a NumPy array, or skip the test."""
    if not DATA.exists():
        pytest.skip(needs_data.kwargs["reason"])
    import imageio.v3 as iio

    return iio.imread(DATA / "photos" / name)
