"""What panels show for given series, worked out by Prometheus's own engine with no rules loaded."""

import json

import pytest

from tests.dashboards.queries import BOARDS, panel, panel_queries, panels, substituted
from tests.servers.prometheus import promtool

CANNOT_SEE = -1


def series(instance, values):
    """Ten minutes of them, a sample every 15 s. A number is constant, and a text is in promtool's notation."""
    found = []
    for key, value in values.items():
        name, _, labels = key.partition(" ")
        name = name if name == "up" else f"poolwatch_{name}"
        labels = ",".join(filter(None, ['job="shop"', f'instance="{instance}"', labels]))
        found.append({"series": f"{name}{{{labels}}}", "values": value if isinstance(value, str) else f"{value}+0x40"})
    return found


def gone(instance, values):
    """Scraped once, and never since."""
    return series(instance, {**dict.fromkeys(values, "0 stale"), "up": "1 0+0x39"})


def without(values, prefix):
    return {key: value for key, value in values.items() if not key.startswith(prefix)}


APPLICATION = {
    "up": 1,
    "process_members": 1,
    "process_staleness_seconds": 0,
    'operation_in_progress operation="pay"': 0,
    'operation_oldest_seconds operation="pay"': 0,
    'operation_duration_seconds_bucket operation="pay",le="1.0"': "0+15x40",
    'operation_duration_seconds_bucket operation="pay",le="+Inf"': "0+15x40",
    'operation_finished_total operation="pay",outcome="ok"': "0+15x40",
    'operation_finished_total operation="pay",outcome="error"': 0,
    **{f'executor_{name} pool="web"': 0 for name in ("queue_size", "stalled_seconds", "deadlocked")},
    **{f'executor_oldest_{state}_seconds pool="web"': 0 for state in ("queued", "running")},
    **{
        f'connection_pool_{name} pool="main"': 0
        for name in ("in_use", "waiters", "oldest_waiter_seconds", "utilization_ratio")
    },
}
DATABASE = {
    "up": 1,
    'db_up target="main"': 1,
    **{
        f'db_{name} target="main",kind="{kind}"': 0
        for name in ("lock_waiters", "lock_oldest_wait_seconds")
        for kind in ("metadata", "row")
    },
}
EVERYTHING = APPLICATION | DATABASE
HEADLINES = [(board, one["title"]) for board in BOARDS for one in panels(board) if one["type"] == "stat"]


@pytest.fixture
def evaluate(tmp_path):
    def check(inputs, expectations):
        cases = [{"expr": expr, "eval_time": "10m", "exp_samples": samples} for expr, samples in expectations]
        file = tmp_path / "readings.yml"
        file.write_text(json.dumps({"tests": [{"interval": "15s", "input_series": inputs, "promql_expr_test": cases}]}))
        promtool("test", "rules", file)

    return check


@pytest.fixture
def shows(evaluate):
    """Each (dashboard, title) has this one value, or with None has none. A legend picks one of several queries."""

    def check(inputs, values, legend=""):
        expectations = []
        for (board, title), value in values.items():
            (target,) = (one for one in panel(board, title)["targets"] if one.get("legendFormat", "").endswith(legend))
            expr = f"round(sum({substituted(board, target['expr'])}), 0.001)"
            expectations.append((expr, [] if value is None else [{"labels": "{}", "value": value}]))
        evaluate(inputs, expectations)

    return check


def overview(values):
    return {("overview", title): value for title, value in values.items()}


def test_with_no_series_no_query_makes_up_a_value(evaluate):
    evaluate([], [(expr, []) for _, expr in panel_queries()])


def test_a_healthy_service_shows_its_figures(shows):
    shows(series("a", EVERYTHING), dict.fromkeys(HEADLINES, 0) | overview({"Worst p99": 0.99}))


@pytest.mark.parametrize("beside", [[], series("b", EVERYTHING)], ids=["alone", "beside a healthy one"])
def test_a_target_that_cannot_be_scraped_leaves_no_headline_looking_healthy(shows, beside):
    expected = {(board, title): 1 if title == "Blind spots" else CANNOT_SEE for board, title in HEADLINES}
    shows(gone("a", EVERYTHING) + beside, expected)


def test_someone_elses_dead_target_is_no_blind_spot(shows):
    shows(series("a", EVERYTHING) + gone("node", {}), overview({"Blind spots": 0, "Pool waiters": 0}))


def test_a_poolwatch_job_that_never_came_up_is_a_blind_spot(shows):
    shows([{"series": 'up{job="poolwatch",instance="a"}', "values": "0+0x40"}], overview({"Blind spots": 1}))


def test_trouble_that_can_be_seen_outranks_what_cannot(shows):
    waiting = series("b", EVERYTHING | {'connection_pool_waiters pool="main"': 7})
    shows(gone("a", EVERYTHING) + waiting, overview({"Pool waiters": 7, "Lock waiters": CANNOT_SEE}))


@pytest.mark.parametrize(
    "database",
    [
        {'db_up target="other"': 0},
        {
            'db_up target="other"': 1,
            'db_lock_waiters target="other",kind="row"': 0,
            'db_source_available target="other",source="sessions"': 0,
        },
    ],
    ids=["down", "blind to one kind"],
)
def test_one_unreadable_database_among_healthy_ones_is_not_shown_as_zero(shows, database):
    expected = {"Lock waiters": CANNOT_SEE, "Root blockers": CANNOT_SEE, "Blind spots": 1, "Pool waiters": 0}
    shows(series("a", EVERYTHING | database), overview(expected))


def test_a_pooler_has_no_locks_to_be_blind_to(shows):
    pooler = {'db_up target="bouncer"': 1, 'db_role target="bouncer",role="pooler"': 1}
    shows(series("a", DATABASE | pooler), overview({"Lock waiters": 0, "Root blockers": 0}))


def test_waiters_with_no_visible_root_do_not_mean_no_root(shows):
    waiting = DATABASE | {'db_lock_waiters target="main",kind="metadata"': 201}
    shows(series("a", waiting), overview({"Lock waiters": 201, "Root blockers": CANNOT_SEE}))


def test_two_exporters_of_one_database_do_not_double_its_figures(shows):
    locked = DATABASE | {'db_lock_waiters target="main",kind="metadata"': 201, 'db_root_sessions target="main"': 1}
    shows(series("a", locked) + series("b", locked), overview({"Lock waiters": 201, "Root blockers": 1}))


@pytest.mark.parametrize(
    "gap", [{"process_staleness_seconds": 61}, {"process_unshared": 1}], ids=["frozen", "unmerged"]
)
def test_a_worker_process_that_is_left_out_is_a_blind_spot(shows, gap):
    shows(series("a", APPLICATION | gap), overview({"Blind spots": 1}))


def test_a_broker_counts_once_however_many_workers_see_it_and_is_a_blind_spot_to_one_that_cannot(shows):
    seen = APPLICATION | {'broker_queue_size queue="q"': 994, 'broker_unreadable queue="q"': 0}
    workers = series("a", seen) + series("b", seen) + series("c", APPLICATION | {'broker_unreadable queue="q"': 1})
    shows(workers, overview({"Broker backlog": 994, "Blind spots": 1}))


def test_a_stall_shows_although_it_has_no_p99_and_another_instance_is_well(shows):
    stalled = {key: 0 if isinstance(value, str) else value for key, value in APPLICATION.items()} | {
        'operation_oldest_seconds operation="pay"': 90,
        'executor_oldest_queued_seconds pool="web"': 80,
        'executor_stalled_seconds pool="web"': 70,
    }
    expected = {"Worst p99": 90, "Oldest queued task": 80, "Stuck executors": 1}
    shows(series("a", stalled), overview(expected | {"Worst error rate": None}))
    shows(series("a", stalled) + series("b", APPLICATION), overview(expected))


def test_a_deadlock_counts_as_stuck_at_once(shows):
    shows(series("a", APPLICATION | {'executor_deadlocked pool="web"': 1}), overview({"Stuck executors": 1}))


def test_the_error_rate_counts_timeouts_and_leaves_out_cancellations(shows):
    ended = {f'operation_finished_total operation="pay",outcome="{one}"': "0+15x40" for one in ("timeout", "cancelled")}
    shows(series("a", APPLICATION | ended), overview({"Worst error rate": 0.5}))


@pytest.mark.parametrize(("arrive", "end", "to_full", "to_drain"), [(50, 30, 40, None), (30, 50, None, 10)])
def test_a_queue_of_200_in_1000_has_one_forecast(shows, arrive, end, to_full, to_drain):
    queue = {
        'executor_queue_size pool="web"': 200,
        'executor_queue_capacity pool="web"': 1000,
        'executor_tasks_submitted_total pool="web"': f"0+{15 * arrive}x40",
        'executor_tasks_finished_total pool="web",outcome="ok"': f"0+{15 * end}x40",
        'executor_tasks_rejected_total pool="web",reason="full"': 0,
    }
    forecasts = ("executors", "Time to full and to drain")
    shows(series("a", queue), {forecasts: to_full}, legend="to full")
    shows(series("a", queue), {forecasts: to_drain}, legend="to drain")


def test_only_the_first_remedy_is_shown(shows):
    locked = {f'db_remedy_session_id target="main",rank="{rank}"': session for rank, session in [(1, 41), (2, 52)]}
    shows(series("a", locked), {("database-locks", "First remedy"): 41})


@pytest.mark.parametrize(("rival", "shown"), [("s2", True), ("s1", False)], ids=["another server", "the same"])
def test_the_holder_of_a_root_is_the_one_connection_with_its_id_on_its_server(evaluate, rival, shown):
    def held(session, server):
        return {f'connection_pool_held_session_id server="{server}",operation="pay",site="pay.py:41"': session}

    root = {'db_root_blocker_server_session_id target="main",server="s1"': 812}
    inputs = series("db", root | {'db_root_blocker_waiters target="main"': 201})
    inputs += series("a", held(812, "s1")) + series("b", held(9, "s1")) + series("c", held(812, rival))
    (target,) = panel("database-locks", "Which application holds the root")["targets"]
    row = f"sum by (session, holder, operation, site) ({substituted('database-locks', target['expr'], instance='db')})"
    expected = {"labels": '{session="812",holder="a",operation="pay",site="pay.py:41"}', "value": 201}
    evaluate(inputs, [(row, [expected] * shown)])


def test_a_finding_on_many_instances_is_one_row_with_the_age_of_the_oldest(evaluate):
    inputs = [*series("a", {'finding kind="leak"': 500}), *series("b", {'finding kind="leak"': 570})]
    age, instances = (substituted("overview", one["expr"]) for one in panel("overview", "Findings")["targets"])
    row = {"labels": '{job="shop",kind="leak"}'}
    evaluate(inputs, [(age, [row | {"value": 100}]), (instances, [row | {"value": 2}])])


def test_environments_that_share_a_job_stay_apart_and_can_be_chosen(evaluate):
    waiters = {f'connection_pool_waiters cluster="{name}",pool="main"': count for name, count in (("eu", 3), ("us", 4))}
    (target,) = panel("connection-pools", "Waiters")["targets"]
    eu, us = (
        {"labels": f'{{cluster="{name}",job="shop",pool="main"}}', "value": n} for name, n in (("eu", 3), ("us", 4))
    )
    both, chosen = (substituted("connection-pools", target["expr"], **one) for one in ({}, {"cluster": "us"}))
    evaluate(series("a", waiters), [(both, [eu, us]), (chosen, [us])])


def test_an_alert_of_a_whole_service_is_listed_and_someone_elses_is_not(evaluate):
    alerts = [
        {"series": f'ALERTS{{alertname="A",alertstate="firing",job="{job}"}}', "values": "1+0x40"}
        for job in ("shop", "node")
    ]
    (target,) = panel("overview", "Firing alerts")["targets"]
    listed = [{"labels": '{alertname="A",job="shop"}', "value": 1}]
    evaluate(series("a", APPLICATION) + alerts, [(substituted("overview", target["expr"]), listed)])


def test_every_dashboard_marks_each_critical_cause_once(evaluate):
    found = {f'finding kind="{role}",role="{role}",severity="critical"': 5 for role in ("cause", "effect")}
    marks = [substituted(board, one["expr"]) for board in BOARDS for one in BOARDS[board]["annotations"]["list"]]
    assert len(marks) == len(BOARDS)
    expected = [{"labels": '{job="shop",kind="cause"}', "value": 1}]
    evaluate(series("a", found) + series("b", found), [(mark, expected) for mark in marks])
