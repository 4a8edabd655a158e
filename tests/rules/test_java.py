"""Micrometer's and HikariCP's series, as their sources name them, raise the same alerts."""

from tests.rules.simulation import WHERE, Simulation

UNBOUNDED = 2**31 - 1


def executor(queued, completed, remaining=f"{UNBOUNDED}x40"):
    series = {"queued_tasks": queued, "completed_tasks_total": completed, "queue_remaining_tasks": remaining}
    series |= {"active_threads": "4x40", "pool_size_threads": "4x40", "pool_max_threads": "4x40"}
    return {f'executor_{name}{{name="jobs"}}': values for name, values in series.items()}


def slow(name, labels):
    growth = {"0.5": 90, "5.0": 90, "10.0": 100, "+Inf": 100}
    return {f'{name}_bucket{{{labels}, le="{edge}"}}': f"0+{count}x40" for edge, count in growth.items()}


def test_a_busy_executor_that_keeps_up_is_quiet_and_has_no_capacity_when_unbounded():
    simulation = Simulation().given(executor("3x40", "0+600x40")).expect_never(600)
    simulation.expect_value(600, "poolwatch:executor_submitted:rate2m", 40)
    simulation.expect(600, "poolwatch_executor_queue_capacity").run()


def test_an_idle_executor_is_not_stalled():
    Simulation().given(executor("0x40", "9x40")).expect_never(600).run()


def test_a_scheduler_whose_one_job_is_not_yet_due_is_quiet():
    idle = executor("1x40", "9x20 10x19") | {'executor_active_threads{name="jobs"}': "0x40"}
    Simulation().given(idle).expect_never(600).run()


def test_an_executor_that_ends_nothing_stalls_and_clears_when_it_moves():
    simulation = Simulation().given(executor("0x4 5x35", "9x14 10+600x25"))
    simulation.expect_never(150, alertname="ExecutorStalled").expect_alert(
        165,
        "ExecutorStalled",
        WHERE | {"pool": "jobs", "severity": "critical"},
        "Executor jobs of shop (a:1) has work queued, and has ended no task for 1m 45s.",
        "/debug/threads shows the line that the workers are on.",
    )
    simulation.expect_firing(240).run()


def test_a_filling_queue_is_forecast_and_alerts():
    simulation = Simulation().given(executor("0+300x30", "0+450x30", "10000-300x30"))
    simulation.given(slow("executor_idle_seconds", 'name="jobs"'))
    simulation.expect_value(300, "poolwatch:executor_time_to_full:seconds", 200)
    simulation.expect_firing(450, "ExecutorBacklogGrowing", "ExecutorQueueNearlyFull", "ExecutorQueueWaitHigh").run()


def test_an_exhausted_hikari_pool_raises_the_connection_alerts():
    series = {"active": "9x40", "max": "10x40", "pending": "3x40", "timeout_total": "0x3 1x30"}
    simulation = Simulation().given(
        {f'hikaricp_connections_{name}{{pool="main"}}': one for name, one in series.items()}
    )
    simulation.given(slow("hikaricp_connections_acquire_seconds", 'pool="main"'))
    simulation.expect_firing(120, "ConnectionPoolSaturated", "ConnectionAcquireSlow", "ConnectionAcquireTimeouts").run()
