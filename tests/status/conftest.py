import pytest

from poolwatch.monitor import databases, monitor


@pytest.fixture
def impatient(monkeypatch):
    """So that a test need not sit out the endpoint's intervals."""
    for interval in ("REFRESH_SECONDS", "FIRST_WINDOW_SECONDS"):
        monkeypatch.setattr(monitor, interval, 0.2)
    for interval in ("VIEWED_SECONDS", "TROUBLE_SECONDS", "REMEDY_SECONDS"):
        monkeypatch.setattr(databases, interval, 0.2)
