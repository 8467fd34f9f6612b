import pytest

from fuseray._runtime.cpu.device import EAGER_BELOW


@pytest.fixture
def quick(cpu, monkeypatch):
    """Leave small work to NumPy, as the rules are many and a kernel takes long to compile."""
    monkeypatch.setattr(cpu, "eager_below", EAGER_BELOW)
