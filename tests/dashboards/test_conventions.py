"""What holds of the JSON itself, with no server."""

import json
import re
from itertools import combinations

import promql_parser
import pytest
from grafana_foundation_sdk.models import units

from dashboards.rendering import rendered
from poolwatch.metrics.catalogue import SUBJECTS
from tests.dashboards.queries import BOARDS, FOLDER, panel, panels, substituted
from tests.rules.shipped import ALERTS, DEFAULTS

PANELS = [(board, one) for board in BOARDS for one in panels(board)]
TARGETS = [(board, one, target) for board, one in PANELS for target in one["targets"]]
DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
HOLDERS = "poolwatch_connection_pool_held_session_id"  # Those of any job may hold the chosen database's roots.
SCOPE = ["cluster", "namespace", "job", "instance"]
FIRST_SCREEN_ROWS = 20  # A row of the grid is 38 pixels high.

LABELS = {
    "up": set(),
    "ALERTS": {"alertname", "alertstate", "severity", "operation", "pool", "loop", "queue", "target"},
}
for subject in SUBJECTS:
    for metric in subject.metrics:
        suffix = "_bucket" if metric.type == "histogram" else ""
        LABELS[subject.prefix + metric.name + suffix] = {subject.label, *metric.labels}


def nodes(board, target, kind):
    found = []
    tree = promql_parser.parse(substituted(board, target["expr"], **{name: f"${name}" for name in SCOPE}))
    promql_parser.walk(tree, found.append)
    found += [node.vector_selector for node in found if isinstance(node, promql_parser.MatrixSelector)]
    return [node for node in found if isinstance(node, kind)]


def selectors(board, target):
    return nodes(board, target, promql_parser.VectorSelector)


def metrics_of(board, one):
    return {selector.name for target in one["targets"] for selector in selectors(board, target)}


def steps(one):
    return {step["color"]: step["value"] for step in one["fieldConfig"]["defaults"]["thresholds"]["steps"][1:]}


def test_the_committed_json_is_current():
    assert {path.name: path.read_text() for path in FOLDER.glob("*.json")} == rendered(), "run `make dashboards`"


def test_queries_name_only_metrics_and_labels_of_the_catalogue_and_so_need_no_rule():
    for board, one, target in TARGETS:
        for selector in selectors(board, target):
            matched = {matcher.name for matcher in selector.matchers.matchers}
            assert matched <= {*SCOPE, *LABELS[selector.name]}, one["title"]


def test_legends_columns_and_groupings_use_labels_that_the_series_have():
    for board, one, target in TARGETS:
        have = set(SCOPE).union(*(LABELS[selector.name] for selector in selectors(board, target)))
        have.update(re.findall(r', "(\w+)", "[^"]*", "\w*", "[^"]*"\)', target["expr"]))  # Added by label_replace.
        have.update(re.findall(r'count_values without \(\) \("(\w+)"', target["expr"]))
        used = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
        for aggregate in nodes(board, target, promql_parser.AggregateExpr):
            used.update(aggregate.modifier.labels if aggregate.modifier else ())
        for step in one.get("transformations", []):
            used.update(name for name in step["options"].get("indexByName", ()) if not name.startswith("Value"))
        assert used <= have, one["title"]


@pytest.mark.parametrize("board", BOARDS)
def test_a_dashboard_imports_with_no_editing(board):
    dashboard = BOARDS[board]
    source, *variables = dashboard["templating"]["list"]
    assert not dashboard.keys() & {"id", "__inputs"}
    assert dashboard["editable"] is False
    assert (source["name"], source["type"], source["query"]) == ("datasource", "datasource", "prometheus")
    assert [variable["name"] for variable in variables[:4]] == SCOPE
    for variable in variables:
        everything = ".*" if variable["name"] in SCOPE[:2] else ".+"  # A target may lack those two.
        assert (variable["multi"], variable["includeAll"], variable["allValue"]) == (True, True, everything)
        assert variable["refresh"] == 2  # On a change of time range.
        assert variable["datasource"] == DATASOURCE
        series = re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1]
        promql_parser.parse(series)
        assert set(re.findall(r"poolwatch_\w+", series)) <= LABELS.keys()


def test_every_panel_has_a_title_a_description_a_known_unit_and_the_chosen_data_source():
    known_units = {value for name, value in vars(units).items() if name[0].isupper()}
    for _, one in PANELS:
        assert all(one[key] for key in ("title", "description", "targets"))
        assert one["fieldConfig"]["defaults"]["unit"] in known_units
        assert all(user["datasource"] == DATASOURCE for user in (one, *one["targets"]))


def test_every_selector_obeys_the_variables():
    for board, one, target in TARGETS:
        assert selectors(board, target)
        for selector in (one for one in selectors(board, target) if one.name != HOLDERS):
            matchers = [(matcher.name, matcher.op, matcher.value) for matcher in selector.matchers.matchers]
            of_a_service = ("instance", promql_parser.MatchOp.Equal, "") in matchers
            for name in SCOPE[:3] if of_a_service else SCOPE:
                assert (name, promql_parser.MatchOp.Re, f"${name}") in matchers, one["title"]


def test_counters_and_only_counters_are_rated_and_over_grafanas_interval():
    for _, one, target in TARGETS:
        rated = re.findall(r"\brate\((\w+){[^}]*}\[\$__rate_interval]\)", target["expr"])
        assert rated == re.findall(r"(\w+_(?:total|bucket)){", target["expr"]), one["title"]
        assert len(rated) == target["expr"].count("rate(")
        assert "interval" not in target, "it would override the data source's scrape interval"


def test_no_session_id_is_aggregated_or_abbreviated():
    with_ids = [(board, one, target) for board, one, target in TARGETS if "session_id" in target["expr"]]
    assert with_ids
    for board, one, target in with_ids:
        aggregates = map(str, nodes(board, target, promql_parser.AggregateExpr))
        assert not any("session_id" in text and "count_values" not in text for text in aggregates)
        assert one["fieldConfig"]["defaults"]["unit"] == "none"


def test_every_latency_panel_has_a_p99_and_an_age_that_rises_in_a_stall():
    latency = [(board, one) for board, one in PANELS if "_bucket" in json.dumps(one)]
    assert latency
    for board, one in latency:
        assert "histogram_quantile(0.99" in json.dumps(one)
        assert any(re.search("oldest|blocked", name) for name in metrics_of(board, one)), one["title"]


def test_nothing_is_green_and_no_gap_is_filled():
    assert "green" not in json.dumps(BOARDS)
    for _, one in PANELS:
        defaults = one["fieldConfig"]["defaults"]
        assert defaults["thresholds"]["steps"][0]["color"] == "text"  # Grafana's own default is green.
        if one["type"] == "timeseries":
            assert defaults["custom"]["spanNulls"] is False
        else:
            assert all(target["instant"] and not target["range"] for target in one["targets"])


def test_each_threshold_is_that_of_the_alert_that_its_panel_names():
    for _, one in PANELS:
        claimed = re.findall(r"(Orange|Red): the default (\w+) of (\w+)\.", one["description"])
        for colour, threshold, alert in claimed:
            rule = next(rule for rule in ALERTS if rule["alert"] == alert and f'"{threshold}"' in rule["expr"])
            assert steps(one)[colour.lower()] == DEFAULTS[threshold]
            assert rule["labels"]["severity"] == {"Orange": "warning", "Red": "critical"}[colour]
        assert claimed or set(steps(one).values()) <= {1}, one["title"]  # Otherwise it counts, and 1 is "any".


@pytest.mark.parametrize(
    ("board", "title", "expected"),
    [
        ("overview", "Worst p99", {"orange": 5}),
        ("overview", "Worst error rate", {"red": 0.3}),
        ("executors", "Time without progress", {"red": 60}),
        ("executors", "Queue fullness", {"orange": 0.8}),
        ("connection-pools", "Pool utilisation", {"orange": 0.6, "red": 0.8}),
        ("connection-pools", "Time to get a connection", {"orange": 1, "red": 3}),
        ("database-locks", "Metadata and server lock waiters", {"red": 5}),
    ],
)
def test_a_panel_has_the_documented_thresholds(board, title, expected):
    assert steps(panel(board, title)) == expected


@pytest.mark.parametrize("board", BOARDS)
def test_panels_tile_the_grid_under_rows_that_ask_questions(board):
    everything = BOARDS[board]["panels"]
    areas = [
        {(at["x"] + x, at["y"] + y) for x in range(at["w"]) for y in range(at["h"])}
        for at in (one["gridPos"] for one in everything)
    ]
    assert all(first.isdisjoint(second) for first, second in combinations(areas, 2))
    height = max(y for area in areas for _, y in area) + 1
    assert set().union(*areas) == {(x, y) for x in range(24) for y in range(height)}
    assert len({one["id"] for one in everything}) == len({one["title"] for one in everything}) == len(everything)
    assert all(one["title"].endswith("?") for one in everything if one["type"] == "row")


def test_the_first_screen_shows_every_link_and_leads_to_each_other_dashboard():
    first = [one for one in panels("overview") if one["gridPos"]["y"] + one["gridPos"]["h"] <= FIRST_SCREEN_ROWS]
    assert set().union(*(metrics_of("overview", one) for one in first)) >= {
        "poolwatch_operation_duration_seconds_bucket",
        "poolwatch_operation_finished_total",
        "poolwatch_executor_oldest_queued_seconds",
        "poolwatch_executor_oldest_running_seconds",
        "poolwatch_connection_pool_waiters",
        "poolwatch_db_root_sessions",
        "poolwatch_db_root_blocker_session_id",
    }
    linked = set(re.findall(r'"/d/([\w-]+)\?', json.dumps(first)))
    assert linked == {dashboard["uid"] for board, dashboard in BOARDS.items() if board != "overview"}


def test_submissions_and_completions_share_a_panel():
    assert metrics_of("executors", panel("executors", "Submitted and completed")) == {
        "poolwatch_executor_tasks_submitted_total",
        "poolwatch_executor_tasks_finished_total",
    }
