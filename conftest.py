"""Settings for the tests and for the examples in docstrings."""

import os
import shutil
import tempfile
from collections import Counter

import pytest

# Otherwise small cases would compare NumPy with itself.
os.environ["FUSERAY_JIT"] = "always"
os.environ["FUSERAY_VERIFY"] = "1"
# PoCL would compile each kernel a second time, for the size of its groups.
os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


def pytest_configure(config):
    if "FUSERAY_CACHE_DIR" not in os.environ:
        folder = os.environ["FUSERAY_CACHE_DIR"] = tempfile.mkdtemp(prefix="fuseray-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_terminal_summary(terminalreporter):
    """Say what was skipped, such as a missing device, once for each reason."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.items():
        terminalreporter.line(f"{count} tests {reason.replace('Skipped', 'skipped', 1)}")


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    import numpy

    import fuseray

    doctest_namespace.update(fr=fuseray, np=numpy)
