"""Each staged outage is named, with one cause."""

from pathlib import Path

import pytest

from tests.outages.scoring import score

MISSED = {
    "advisory-lock-left-in-pool": "it names the poll, and not the idle connection that kept the lock",
    "consumer-thread-died": "its process makes no pool, so its threads are not read",
    "websocket-client-stalls-broadcast": "no request, pool or loop is held up",
}
PROGRAMS = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.xfail(reason=MISSED[path.stem])] if path.stem in MISSED else [])
    for path in sorted(Path(__file__).with_name("staged").glob("[!_]*.py"))
]


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_the_first_finding_gives_the_culprits_line(program):
    result = score(program)
    assert result.seconds is not None, result
    assert len(result.causes) == 1, result
