import pytest

from poolwatch.web.status import observer


@pytest.fixture
def impatient(monkeypatch):
    """Databases are read at each refresh, so that a test need not sit out the interval."""
    monkeypatch.setattr(observer, "DATABASE_SECONDS", 1.0)
