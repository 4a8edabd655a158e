import pytest

from tests.drills.plan import DEADLOCK, HEALTHY, LATENT, ON_MYSQL, ON_POSTGRESQL
from tests.drills.running import run_drills

DRILLS = (ON_MYSQL, ON_POSTGRESQL, DEADLOCK, LATENT, HEALTHY)

pytestmark = pytest.mark.timeout(420)


@pytest.fixture(scope="module")
def outcome():
    return run_drills(DRILLS, timeout=200)


@pytest.mark.parametrize("name", [drill.name for drill in DRILLS])
def test_a_drill_raises_its_alerts_in_time_and_no_false_one(outcome, name):
    assert not outcome.faults[name], outcome.table


def test_no_rule_fails_to_evaluate(outcome):
    assert not outcome.faults["rules"]
