import pytest

from poolwatch.monitor import monitor


@pytest.fixture
def impatient(monkeypatch):
    """So that a test need not sit out the endpoint's intervals."""
    for interval in ("DATABASE_SECONDS", "REFRESH_SECONDS", "FIRST_WINDOW_SECONDS"):
        monkeypatch.setattr(monitor, interval, 0.2)
