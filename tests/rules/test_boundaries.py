import pytest

from tests.rules.boundaries import BOUNDARIES
from tests.rules.shipped import ALERTS, FILES, override
from tests.rules.simulation import SERVICE, STEP, WHERE, Simulation
from tests.servers.prometheus import promtool

ONSET = 120


@pytest.mark.parametrize("case", BOUNDARIES, ids=lambda case: f"{case.alert}-{case.severity}")
def test_an_alert_is_quiet_at_its_threshold_fires_on_time_beyond_it_and_clears(case):
    this = {"alertname": case.alert, "severity": case.severity}
    fires = ONSET + case.fires_after
    recovery = fires + 2 * STEP
    end = recovery + case.clears_after
    before = [case.healthy] * (ONSET // STEP)
    after = [case.bad | case.quiet[0]] * (case.clears_after // STEP + 1)

    simulation = Simulation(*case.overrides).given_steps(before + [case.bad] * ((recovery - ONSET) // STEP) + after)
    simulation.expect_never(fires - STEP, **this)
    simulation.expect_alert(
        fires, case.alert, case.where | case.labels | {"severity": case.severity}, case.summary, case.description
    )
    simulation.expect_firing(end, **this)
    for number, change in enumerate(case.quiet):
        simulation.given_steps(before + [case.bad | change] * ((end - ONSET) // STEP + 1), job=f"quiet-{number}")
        simulation.expect_never(end, job=f"quiet-{number}", **this)
    simulation.run()


def test_a_database_that_leaves_with_its_exporter_is_missed_for_an_hour():
    simulation = Simulation().given({'_db_up{target="db"}': "1 1 stale", "up": "1 1 stale"})
    simulation.given({'_db_up{target="moved"}': "1 1 stale", "up": "1 1 stale"}, job="fleet")
    simulation.given({'_db_up{target="moved"}': "_ _ 1x250", "up": "_ _ 1x250"}, job="fleet", instance="b:1")
    labels = WHERE | {"target": "db", "severity": "warning"}
    simulation.expect_never(315).expect_never(3645, job="fleet").expect_firing(3645)
    simulation.expect_alert(330, "PoolwatchTargetGone", labels, "Database db is no longer watched by shop.").run()


def test_an_override_that_applies_to_nothing_is_pointed_out_until_it_does():
    simulation = Simulation(override("executor_stalled_seconds", 5), override("operation_repeats", 5))
    simulation.given({'_operation_in_progress{operation="pay"}': "0x70", '_executor_workers{pool="p"}': "_x62 1x8"})
    labels = {"threshold": "executor_stalled_seconds", "severity": "info"}
    summary = "The override of threshold executor_stalled_seconds applies to nothing."
    simulation.expect_never(885).expect_alert(900, "PoolwatchOverrideUnused", labels, summary).expect_firing(960).run()


def test_a_target_label_that_renames_poolwatchs_own_is_pointed_out_once_for_the_job():
    simulation = Simulation().given({'_executor_workers{pool="p"}': "1x20"}, job="other")
    for instance in ("a:1", "b:1"):
        simulation.given({'_executor_workers{exported_pool="p"}': "1x20"}, pool="blue", instance=instance)
    simulation.expect_never(285).expect_alert(
        300,
        "PoolwatchLabelClash",
        SERVICE | {"label": "pool", "severity": "warning"},
        'The targets of shop have a label "pool", which hides poolwatch\'s own.',
        "Prometheus has renamed poolwatch's to exported_pool, so alerts and dashboards name the wrong thing, and "
        "overrides miss. Rename the target's label, or set honor_labels to true for the job.",
    ).run()


def test_a_pile_up_stays_recent_for_three_minutes_after_it_clears():
    waiters = {f'_db_lock_waiters{{target="db", kind="{kind}"}}': "20x4 0x20" for kind in ("metadata", "row")}
    labels, summary = WHERE | {"target": "db", "severity": "info"}, "Database db has had a lock pile-up within"
    simulation = Simulation().given(waiters).expect_never(0).expect_firing(255)
    simulation.expect_alert(225, "LockPileUpRecent", labels, f"{summary} the last three minutes.").run()


def test_every_alert_and_severity_is_tested_at_its_boundary():
    tested = {(case.alert, case.severity) for case in BOUNDARIES}
    tested |= {("PoolwatchTargetGone", "warning"), ("PoolwatchOverrideUnused", "info"), ("LockPileUpRecent", "info")}
    tested |= {("PoolwatchLabelClash", "warning")}
    assert {(rule["alert"], rule["labels"]["severity"]) for rule in ALERTS} == tested


def test_promtool_finds_nothing_to_lint():
    assert promtool("check", "rules", "--lint-fatal", *FILES).count("SUCCESS") == len(FILES)
