import pytest

from fuseray._runtime.cpu.device import EAGER_BELOW
from fuseray._transforms.gradients import shortcuts, staging


@pytest.fixture(autouse=True)
def _no_shortcuts_from_other_tests():
    shortcuts._sites.entries.clear()


@pytest.fixture
def quick(cpu, monkeypatch):
    """Leave small work to NumPy, as the rules are many and a kernel takes long to compile."""
    monkeypatch.setattr(cpu, "eager_below", EAGER_BELOW)


@pytest.fixture
def launched(quick, monkeypatch):
    """Make a script even of small work, and repeat its launches."""
    monkeypatch.setattr(staging, "_LEAST_LARGE_SHARE", 0)
    staging._scripts.entries.clear()


@pytest.fixture
def scripted(launched, monkeypatch):
    """Make a script, but leave its small work to NumPy."""
    monkeypatch.setattr(staging, "_may_be_launched", lambda *_: False)


@pytest.fixture(params=["quick", "scripted"])
def way(request):
    request.getfixturevalue(request.param)
