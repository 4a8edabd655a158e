"""Healthy life that must not page, and outages that must."""

import pytest

from poolwatch.model.labels import GENERAL_EXECUTORS
from tests.rules.boundaries import FAILING, WORST, durations, outcomes
from tests.rules.simulation import SERVICE, WHERE, Simulation, histogram

RUNS, DURATION = '_operation_finished_total{operation="pay"}', '_operation_duration_seconds{operation="pay"}'
STALLED = '_executor_stalled_seconds{pool="p"}'
BATCH = '_finding{kind="batch", role="risk", severity="info", subject="p"}'
CRITICAL = {"operation": "pay", "severity": "critical"}


def pods(*each):
    simulation = Simulation()
    for number, steps in enumerate(each):
        simulation.given_steps(steps, instance=f"{'abcdefghij'[number]}:1", pod=f"shop-{number}")
    return simulation


def test_a_full_pool_with_nobody_waiting_is_only_a_warning():
    full = {'_connection_pool_utilization_ratio{pool="p"}': 1, '_connection_pool_waiters{pool="p"}': 0}
    simulation = Simulation().given_steps([full] * 21).expect_never(300, severity="critical")
    simulation.expect_firing(300, "ConnectionPoolSaturated").run()


def test_a_stall_is_judged_against_the_pools_own_tasks():
    """Tasks of 150 s read as a p90 of 282 s."""
    runs = {name: f"{count}x6" for name, count in histogram('_executor_run_seconds{pool="p"}', {150: 10}).items()}
    simulation = Simulation().given(runs | {STALLED: "845x2 847x3"})
    simulation.expect_never(60).expect_firing(75, "ExecutorStalled").run()


def test_a_batch_is_quiet_until_its_tasks_count_as_stuck():
    queue = {'_executor_oldest_queued_seconds{pool="p"}': 99, '_executor_tasks_submitted_total{pool="p"}': 99}
    queue |= outcomes('_executor_tasks_finished_total{pool="p"}', 0, 0) | {BATCH: 1}
    queue |= durations('_executor_queue_wait_seconds{pool="p"}', 200, 99)
    simulation = Simulation().given_steps([queue] * 16).given({STALLED: "600x12 601x2"})
    del queue[BATCH]
    simulation.given_steps([queue] * 16, job="traffic")
    simulation.expect_firing(210, "ExecutorBacklogGrowing", "ExecutorQueueWaitHigh", job="traffic")
    simulation.expect_never(210, job="shop").expect_firing(225, "ExecutorStalled", job="shop").run()


def test_exceptions_page_only_in_an_executor_whose_tasks_nothing_else_judges():
    simulation = Simulation().given({'_operation_in_progress{operation="pay"}': "0x10"})
    for pool in (*GENERAL_EXECUTORS, "gunicorn", "celery", "jobs"):
        simulation.given_steps([outcomes(f'_executor_tasks_finished_total{{pool="{pool}"}}', 0, 50)] * 10)
    simulation.given_steps([outcomes('_executor_tasks_finished_total{pool="uwsgi"}', 0, 50)] * 10, job="unrouted")
    firing = 'group by (pool) (ALERTS{alertname="ExecutorFailing", alertstate="firing"})'
    simulation.expect(135, firing, ({"pool": "jobs"}, 1), ({"pool": "uwsgi"}, 1)).run()


def test_a_program_that_ends_is_no_outage_unless_it_was_meant_to_last():
    simulation = Simulation()
    signs = {
        "ended": {'_operation_in_progress{operation="import"}': "0 stale"},
        "exporter": {'_db_up{target="db"}': "1 stale"},
        "server": {"_listener_queue_size": "0 stale"},
        "worker": {"_broker_unreadable": "0 stale"},
        "routes": {'_operation_in_progress{operation="GET /"}': "0 stale"},
    }
    for job, series in signs.items():
        simulation.given(series | {"up": "1 0x250", "_process_members": "1 stale"}, job=job)
    simulation.given({"up": "1x240 0x10", "_process_members": "1x240 stale"}, job="daemon")
    simulation.given({"up": "1 0x238 1 1 0x9", "_process_members": "1 stale _x237 1 1 stale"}, job="hourly")
    lasting = (({"job": job}, 1) for job in (*signs.keys() - {"ended"}, "daemon"))
    simulation.expect(3750, 'group by (job) (max_over_time(ALERTS{alertstate="firing"}[2h]))', *lasting).run()


def test_a_quiet_route_that_fails_on_every_pod_pages_once_and_clears_when_it_works():
    """112 requests in 15 minutes, over eight pods."""
    failing, well, idle = outcomes(RUNS, 0, 1), outcomes(RUNS, 1, 0), outcomes(RUNS, 0, 0)
    each = ([idle] * (1 + pod % 4) + [failing, idle, idle, idle] * 14 + [well] * 12 for pod in range(8))
    firing = 'ALERTS{alertstate="firing"}'
    alert = SERVICE | CRITICAL | {"alertname": "OperationFailing", "alertstate": "firing"}
    simulation = pods(*each).expect_never(240).expect_firing(1005)
    simulation.expect(375, f"{firing} + 0", (alert, 1)).expect(840, f"{firing} + 0", (alert, 1)).run()


def test_failures_that_have_stopped_do_not_page_for_the_rest_of_the_long_window():
    steps = [outcomes(RUNS, 0, 50)] * 10 + [outcomes(RUNS, 0, 0)] * 10
    Simulation().given_steps(steps).expect_firing(135, "OperationFailing").expect_firing(285).run()


def test_one_failing_pod_among_healthy_ones_pages_by_name():
    simulation = pods([outcomes(RUNS, 0, 50)] * 9, *[[outcomes(RUNS, 50, 0)] * 9] * 4)
    summary = "Operation pay of shop (a:1) fails in 100% of its runs."
    simulation.expect_alert(120, "OperationFailing", WHERE | CRITICAL, summary).run()


def test_a_failing_service_is_one_alert_with_each_cause_once_and_its_worst_pod():
    cause = {'_finding{kind="leak", role="cause", severity="critical", subject="pay", site="db.py:7"}': 1}
    simulation = pods([outcomes(RUNS, 0, 50) | cause] * 9, [outcomes(RUNS, 10, 40) | cause] * 9)
    summary, text = (
        "Operation pay of shop fails in 90% of its runs.",
        f"{FAILING}\nCause: leak in pay, at db.py:7.\n{WORST}",
    )
    simulation.expect_alert(120, "OperationFailing", SERVICE | CRITICAL, summary, text).run()


@pytest.mark.parametrize(("seconds", "alerts"), [(4.9, ()), (5.1, ("OperationSlow", "OperationSlowAndFailing"))])
def test_one_slow_pod_shows_though_the_services_p99_hides_it(seconds, alerts):
    slow = histogram(DURATION, {seconds: 10}) | outcomes(RUNS, 9, 1)
    simulation = pods([slow] * 23, [histogram(DURATION, {0.01: 5000}) | outcomes(RUNS, 5000, 0)] * 23)
    simulation.expect_firing(330, *alerts, instance="a:1").expect_never(330, instance="").run()


def test_a_slow_operation_stays_slow_between_its_bursts():
    burst, idle = (histogram(DURATION, {30: runs}) | outcomes(RUNS, runs, 0) for runs in (25, 0))
    Simulation().given_steps([idle, *([burst] + [idle] * 11) * 2]).expect_firing(345, "OperationSlow").run()


def test_failures_from_before_a_gap_in_scrapes_are_not_counted_again():
    failed = {'_operation_finished_total{operation="pay", outcome="error"}': "500x9 stale _x10 500x9"}
    simulation = Simulation().given(failed | {"up": "1x9 0x10 1x9"})
    simulation.expect(330, "poolwatch:operation_errors:ratio2m").run()
