"""The cases in which a simpler rule would be wrong."""

import pytest

from tests.rules.boundaries import EXECUTOR, durations, outcomes
from tests.rules.simulation import WHERE, Simulation

SUBMITTED, DONE = '_executor_tasks_submitted_total{pool="p"}', '_executor_tasks_finished_total{pool="p", outcome="ok"}'
REJECTED = '_executor_tasks_rejected_total{pool="p", reason="full"}'
SIZE, CAPACITY = '_executor_queue_size{pool="p"}', '_executor_queue_capacity{pool="p"}'
OLDEST, STALLED = '_executor_oldest_queued_seconds{pool="p"}', '_executor_stalled_seconds{pool="p"}'
BUSY, PARENTS = '_executor_workers_busy{pool="p"}', '_executor_workers_with_queued_children{pool="p"}'
LONG_AGO = -86400


def test_fifty_in_and_thirty_out_fill_a_queue_of_a_thousand_in_fifty_seconds():
    simulation = Simulation().given({SUBMITTED: "0+750x2", DONE: "0+450x2", SIZE: "0+300x2", CAPACITY: "1000x2"})
    simulation.expect_value(15, "poolwatch:executor_time_to_full:seconds", 50 - 15)
    simulation.expect(15, "poolwatch:executor_time_to_drain:seconds").run()


def test_a_draining_queue_has_a_time_to_drain_and_is_neither_stalled_nor_growing():
    series = {SUBMITTED: "0x4 6000+150x12", DONE: "0x4 0+600x12", SIZE: "0x4 6000-450x12", CAPACITY: "9999x17"}
    simulation = Simulation().given(series | {OLDEST: "0x4 14+15x12", STALLED: "0x17"})
    simulation.expect_value(105, "poolwatch:executor_time_to_drain:seconds", 5100 / 30)
    simulation.expect(105, "poolwatch:executor_time_to_full:seconds").expect_never(255).run()


def test_a_backlog_stays_growing_while_a_full_queue_refuses_the_excess():
    series = {SUBMITTED: "0+450x20", DONE: "0+450x20", REJECTED: "0+300x20", OLDEST: "33x20"}
    Simulation().given(series).expect_firing(300, "ExecutorBacklogGrowing", "ExecutorRejecting").run()


def test_one_long_job_with_nothing_queued_is_quiet():
    series = {'_executor_oldest_running_seconds{pool="p"}': "0+15x39", STALLED: "0x39", SUBMITTED: "1x39", DONE: "0x39"}
    Simulation().given(series).expect_never(585).run()


def test_a_stall_alerts_on_ages_though_it_records_no_latency():
    frozen = durations('_connection_pool_acquire_seconds{pool="c"}', 0)
    simulation = Simulation().given({name: f"{count}x20" for name, count in frozen.items()})
    simulation.given({'_connection_pool_oldest_waiter_seconds{pool="c"}': "_x10 0+15x10", STALLED: "_x10 0+15x10"})
    simulation.expect(300, "poolwatch:connection_pool_acquire_seconds:p99")
    simulation.expect_firing(300, "ConnectionAcquireSlow", "ExecutorStalled").run()


@pytest.mark.parametrize(
    ("series", "reason"),
    [
        (
            {PARENTS: 25},
            "Every busy worker has children queued in its own pool, which is likely a deadlock on a latch.",
        ),
        ({PARENTS: 24}, "Busy workers with children queued in their own pool: 24."),
        (
            {PARENTS: 0, '_executor_workers_waiting_for_connection{pool="p", connection_pool="main"}': 25},
            "Workers waiting for connection pool main: 25.",
        ),
    ],
)
def test_a_stall_says_what_the_workers_wait_for(series, reason):
    Simulation().given_steps([series | {BUSY: 25, STALLED: 90}] * 3).expect_alert(
        30,
        "ExecutorStalled",
        WHERE | {"pool": "p", "severity": "critical"},
        f"{EXECUTOR} has work queued, and has ended no task for 1m 30s.",
        f"{reason} /debug/threads shows the line that the workers are on.",
    ).run()


BIRTHS = {
    "ExecutorRejecting": REJECTED,
    "ExecutorNestedSubmit": '_executor_nested_submits_total{pool="p"}',
    "ConnectionAcquireTimeouts": '_connection_pool_acquire_timeouts_total{pool="p"}',
    "GuardActed": '_guard_actions_total{target="db", reason="ddl", outcome="cancelled"}',
}


def test_the_first_event_is_not_lost_when_its_counter_is_born_at_one():
    simulation = Simulation().given({"up": "1x70", "process_start_time_seconds": f"{LONG_AGO}x70"})
    simulation.given(dict.fromkeys(BIRTHS.values(), "_x40 1x30"))
    simulation.expect_never(585).expect_firing(600, *BIRTHS).expect_firing(915, "ExecutorNestedSubmit").run()


def test_the_first_errors_are_not_lost_when_their_counter_is_born_with_them():
    series = {DONE: "0x10", '_executor_tasks_finished_total{pool="p", outcome="error"}': "_x8 40"}
    Simulation().given(series).expect_value(120, "poolwatch:executor_errors:ratio2m", 1).run()


def test_what_an_old_process_counted_before_prometheus_met_it_is_not_news():
    simulation = Simulation().given({"up": "1x30", "process_start_time_seconds": f"{LONG_AGO}x30"})
    simulation.given(dict.fromkeys(BIRTHS.values(), "7x30")).expect_never(450).run()


def test_a_counter_that_returns_after_a_gap_in_scrapes_is_not_born_again():
    Simulation().given({REJECTED: "7x25 stale _x40 7x10"}).expect_firing(1020).run()


def test_a_closed_pool_whose_counters_stay_is_quiet():
    series = {SUBMITTED: "0+100x4 400x20", DONE: "0x25", OLDEST: "0+15x4 stale", STALLED: "0+15x4 stale"}
    Simulation().given(series).expect_never(375).run()


def test_rules_work_at_the_default_scrape_interval_of_a_minute():
    runs = outcomes('_operation_finished_total{operation="pay"}', 50, 50)
    step = runs | durations('_operation_duration_seconds{operation="pay"}', 20)
    simulation = Simulation(scrape_seconds=60).given_steps([step] * 9)
    simulation.expect_firing(480, "OperationSlow", "OperationFailing", "OperationSlowAndFailing").run()


def test_a_target_stays_down_long_after_its_series_have_gone_and_others_are_left_alone():
    simulation = Simulation().given({"up": "1 0x300", "_process_members": "1 stale", "_listener_queue_size": "0 stale"})
    simulation.given({"up": "0x300"}, job="poolwatch").given({"up": "0x300"}, job="node")
    simulation.expect_firing(4500, "PoolwatchDown", job="shop").expect_firing(4500, "PoolwatchDown", job="poolwatch")
    simulation.expect_never(4500, job="node").run()


def test_rates_and_utilisation_are_recorded_with_every_label():
    series = {SUBMITTED: "0+750x9", DONE: "0+450x9", '_executor_workers_max{pool="p"}': "8x9"}
    simulation = Simulation().given(series | {'_executor_busy_seconds_total{pool="p"}': "0+90x9"})
    for name, value in {"submitted:rate2m": 50, "completed:rate2m": 30, "utilization:ratio2m": 0.75}.items():
        simulation.expect(135, f"round(poolwatch:executor_{name}, 0.25)", (WHERE | {"pool": "p"}, value))
    simulation.run()
