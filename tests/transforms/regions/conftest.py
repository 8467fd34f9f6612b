import pytest


@pytest.fixture(params=["always", "default"])
def either_mode(request, monkeypatch):
    """Run the test with every region compiled, and again with those that repay."""
    monkeypatch.setenv("FUSERAY_JIT", "always" if request.param == "always" else "")


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setenv("FUSERAY_JIT", "always")
