import pytest

from tests.databases.mysql.looking import TURN_ON_AND_OFF
from tests.staging.mysql import staged


@pytest.fixture
def stock(any_mysql):
    """A stage on each server as it comes."""
    with staged(any_mysql) as stage:
        yield stage


@pytest.fixture
def sighted(any_mysql):
    """A stage on each server once it shows metadata locks, which some do not by default."""
    turn_on, turn_off = TURN_ON_AND_OFF.get(any_mysql.flavour, ("DO 0", "DO 0"))
    any_mysql.execute(turn_on)
    with staged(any_mysql) as stage:
        yield stage
    any_mysql.execute(turn_off)


@pytest.fixture
def blind(any_mysql):
    """A stage on each server that shows no metadata locks by default."""
    if any_mysql.flavour not in TURN_ON_AND_OFF:
        pytest.skip("it shows metadata locks by default")
    with staged(any_mysql) as stage:
        yield stage
