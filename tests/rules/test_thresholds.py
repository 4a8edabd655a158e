import re

import yaml

from alert_rules.rendering import rendered
from poolwatch.diagnosis import thresholds
from poolwatch.model.histogram import EDGES
from tests.rules.boundaries import WORST, durations
from tests.rules.shipped import ALERTS, DEFAULTS, ROOT, override
from tests.rules.simulation import SERVICE, Simulation, plain_description

STALLED = "executor_stalled_seconds"
MANUAL = (ROOT / "docs/alerts.md").read_text()


def with_pools(*overrides):
    simulation = Simulation(*overrides)
    for job in ("shop", "other"):
        simulation.given({f'_executor_workers{{pool="{pool}"}}': 1 for pool in ("p", "q")}, job=job)
    return simulation


def expect_thresholds(simulation, values):
    samples = (({"job": job, "pool": pool}, value) for (job, pool), value in values.items())
    simulation.expect(0, f'max by (job, pool) (poolwatch:threshold{{threshold="{STALLED}"}})', *samples).run()


def test_an_override_for_one_pool_leaves_the_others_at_the_default():
    expected = {("shop", "p"): 0, ("other", "p"): 0, ("shop", "q"): 60, ("other", "q"): 60}
    expect_thresholds(with_pools(override(STALLED, 0, pool="p")), expected)


def test_the_most_specific_override_wins():
    overrides = [{}, {"job": "shop"}, {"pool": "p"}, {"job": "other", "pool": "p"}]
    simulation = with_pools(*(override(STALLED, 4 - rank, **labels) for rank, labels in enumerate(overrides)))
    expect_thresholds(simulation, {("other", "q"): 4, ("shop", "q"): 3, ("shop", "p"): 2, ("other", "p"): 1})


def test_overrides_that_clash_do_not_break_the_rules():
    simulation = with_pools(override(STALLED, 1, team="a"), override(STALLED, 2, team="b"))
    expect_thresholds(simulation, {(job, pool): 2 for job in ("shop", "other") for pool in "pq"})


def test_the_manuals_example_gives_an_export_its_budget_and_moves_the_runbooks():
    (example,) = re.findall(r"```yaml\n(groups:.*?)```", MANUAL, re.DOTALL)
    simulation = Simulation(*yaml.safe_load(example)["groups"][0]["rules"])
    for name in ("export", "pay"):
        simulation.given_steps([durations(f'_operation_duration_seconds{{operation="{name}"}}', 200, 15)] * 25)
    labels = SERVICE | {"operation": "pay", "severity": "warning"}
    summary, runbooks = "Operation pay of shop has runs that take 19.9s.", "https://wiki.example.com/poolwatch/runbooks"
    simulation.expect_alert(
        360, "OperationSlow", labels, summary, f"{plain_description('OperationSlow')}\n{WORST}", runbooks
    ).run()


def test_all_that_comes_from_the_table_is_current():
    assert [file.name for file, text in rendered().items() if file.read_text() != text] == [], "run `make rules`"


def test_the_pages_limits_are_the_rules_defaults():
    assert {name.lower(): value for name, value in vars(thresholds).items() if name.isupper()} == DEFAULTS


def test_alerts_use_every_threshold_and_no_other():
    assert {name for rule in ALERTS for name in re.findall(r'threshold="(\w+)"', rule["expr"])} == set(DEFAULTS)


def test_each_threshold_of_a_quantile_is_a_bucket_edge():
    names = [name for name in DEFAULTS if re.search("p99|queue_wait|lag|acquire_.*_seconds", name)]
    assert len(names) == 5
    assert {DEFAULTS[name] for name in names} <= set(EDGES)


def test_the_manual_gives_each_alerts_severity_delay_and_default_thresholds():
    rows = [[cell.strip() for cell in line.split("|")] for line in MANUAL.splitlines() if line.startswith("| [`")]
    documented = {
        (row[1].split("`")[1], row[4], row[3], frozenset(re.findall(r"`(\w+)` \(([\d.]+)\)", row[2]))) for row in rows
    }
    assert documented == {
        (
            rule["alert"],
            rule["labels"]["severity"],
            rule.get("for", ""),
            frozenset((name, f"{DEFAULTS[name]:g}") for name in re.findall(r'threshold="(\w+)"', rule["expr"])),
        )
        for rule in ALERTS
    }
