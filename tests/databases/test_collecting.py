import pytest

from poolwatch.databases import collecting
from poolwatch.databases.collecting import Collectors
from poolwatch.databases.engine import QueryError, UnreachableError


def raising(error):
    def read():
        raise error

    return read


@pytest.fixture
def never_backs_off():
    """Overridden: backing off is tested here."""


def test_a_failure_costs_only_its_own_collector_and_is_logged_once(caplog):
    collectors = Collectors("db")
    for _ in range(2):
        assert collectors.run("denied", raising(QueryError("no grant"))) is None
        assert collectors.run("odd", raising(KeyError("a literal"))) is None
        assert collectors.run("fine", lambda: 1) == 1
        assert [(run.success, run.detail) for run in collectors.finish()] == [
            (False, "no grant"),
            (False, "unexpected answer (KeyError)"),
            (True, ""),
        ]
    assert caplog.text.count("no grant") == 1


def test_a_lost_connection_ends_the_whole_snapshot():
    with pytest.raises(UnreachableError):
        Collectors("db").run("any", raising(UnreachableError("timeout", "gone")))


@pytest.mark.parametrize(("took", "rest"), [(0.5, 10), (30, 60)])
def test_a_slow_costly_read_rests_in_proportion_and_shows_as_skipped(monkeypatch, took, rest):
    now = [0.0]
    monkeypatch.setattr(collecting, "monotonic", lambda: now[0])
    collectors = Collectors("db")

    def slow():
        now[0] += took
        return "read"

    assert collectors.run("locks", slow, costly=True) == "read"
    now[0] += rest - 0.1
    assert collectors.run("locks", slow, costly=True) is None
    assert [run.skipped for run in collectors.finish()] == [True]
    now[0] += 0.2
    assert collectors.run("locks", slow, costly=True) == "read"
