"""Locks that are not a plain pile-up: a few waiters before a pooler, hot rows, storms and replicas."""

import pytest

from tests.rules.boundaries import REPLICATION
from tests.rules.simulation import WHERE, Simulation
from tests.rules.test_lock_text import remedy, waiters

PILE_UP = {"alertname": "MetadataLockPileUp"}
BLOCKED = '_db_replication_blocked_seconds{target="db"}'


def pooler(in_use=4, waited=70):
    gauges = {"in_use": in_use, "waiters": 57, "oldest_waiter_seconds": waited}
    return {f'_connection_pool_{name}{{pool="bouncer/shop/app"}}': value for name, value in gauges.items()}


WORKERS = {'_executor_workers_busy{pool="gunicorn"}': 3, '_executor_oldest_queued_seconds{pool="gunicorn"}': 11}
TIED, APART = {"job": "web", "database": "shop"}, {"job": "web", "database": "billing"}


@pytest.mark.parametrize(
    ("lock", "queue", "where", "pages"),
    [
        pytest.param(waiters(4), pooler(), {}, True, id="a pooler on the same exporter"),
        pytest.param(waiters(4), pooler(8), TIED, True, id="half of a pool with the same database label"),
        pytest.param(waiters(3), WORKERS, TIED, True, id="a server's workers"),
        pytest.param(waiters(4), pooler(9), TIED, False, id="too few to starve that pool"),
        pytest.param(waiters(4), pooler(0), TIED, False, id="a pool that cannot connect"),
        pytest.param(waiters(4), pooler(waited=3), TIED, False, id="a short queue"),
        pytest.param(waiters(4, seconds=10), pooler(), TIED, False, id="a short lock"),
        pytest.param(waiters(4), pooler(), APART, False, id="another database's pool"),
        pytest.param(waiters(4), pooler(), TIED | {"cluster": "us"}, False, id="another cluster's"),
    ],
)
def test_a_few_lock_waiters_page_only_if_they_starve_a_pool(lock, queue, where, pages):
    simulation = Simulation().given_steps([lock] * 3, database="shop").given_steps([queue] * 3, **where)
    simulation.expect_firing(30, *["MetadataLockPileUp"] * pages, **PILE_UP).run()


def test_two_things_with_no_database_label_are_not_tied():
    Simulation().given_steps([waiters(4)] * 3).given_steps([pooler()] * 3, job="web").expect_never(30).run()


def test_a_poolers_gauges_alone_raise_the_pool_alerts():
    gauges = pooler() | {'_connection_pool_utilization_ratio{pool="bouncer/shop/app"}': 1}
    Simulation().given_steps([gauges] * 5).expect_firing(60, "ConnectionAcquireSlow", "ConnectionPoolSaturated").run()


def test_a_hot_row_is_no_pile_up_though_a_scrape_misses_its_hand_over():
    simulation = Simulation().given_steps([waiters(99, "row")] * 9)
    for name, value in {"waiters": 99, "wait_seconds": 42}.items():
        simulation.given({f'_db_hot_row_{name}{{target="db"}}': f"{value}x2 stale {value}x4"})
    simulation.expect_firing(60, "HotRow", severity="critical").expect_never(120, alertname="RowLockPileUp").run()


def test_a_stuck_row_beside_a_hot_one_is_still_a_pile_up():
    series = waiters(109, "row") | {'_db_hot_row_waiters{target="db"}': 99}
    Simulation().given_steps([series] * 5).expect_firing(60, "RowLockPileUp", severity="critical").run()


def test_one_burst_of_deadlocks_is_no_storm():
    Simulation().given({'_db_deadlocks_total{target="db"}': "0x8 900x16"}).expect_never(360).run()


def test_an_applier_whose_row_wait_keeps_restarting_pages():
    simulation = Simulation().given({BLOCKED: "5 20 35 50 15 30 45 10 25"}).given({BLOCKED: "1x8"}, job="busy")
    simulation.expect_never(105, severity="critical").expect_firing(120, "ReplicationBlocked", severity="critical")
    simulation.expect_never(120, job="busy").run()


def test_blocked_replication_names_the_session_and_its_remedy():
    root = '_db_replication_blocker_session_id{target="db", kind="recovery", user="bi", state="idle_in_transaction"}'
    series = {BLOCKED: 20, root: 812} | remedy(1, "END <id>;", 812, "Ends it.", kind="recovery")
    text = "Its present wait has lasted 20s, behind session 812 (user bi, idle in transaction).\n"
    text += "Choose one for orders, the cheapest first:\n- `END 812;` Ends it."
    labels = WHERE | {"target": "db", "severity": "warning"}
    Simulation().given_steps([series] * 3).expect_alert(30, "ReplicationBlocked", labels, REPLICATION, text).run()


def test_a_replica_that_has_always_been_read_only_is_no_news():
    Simulation().given({'_db_read_only{target="db"}': "1x8"}).expect_never(120).run()
