import pytest

from poolwatch.databases import collecting


@pytest.fixture(autouse=True)
def never_backs_off(monkeypatch):
    """On a busy machine any read can be slow, and the next would then be skipped."""
    monkeypatch.setattr(collecting, "SLOW_READ_SECONDS", 60)
    monkeypatch.setattr(collecting, "LATE_SECONDS", 60)
