"""Rules, dashboards and docs name only what exists."""

import re

import pytest

from poolwatch.metrics.catalogue import SUBJECTS
from tests.rules.shipped import ALERTS, ROOT, RULES

METRICS = {subject.prefix + metric.name: metric for subject in SUBJECTS for metric in subject.metrics}
HISTOGRAMS = [name for name, metric in METRICS.items() if metric.type == "histogram"]
SERIES = {*METRICS, *(f"{name}_{part}" for name in HISTOGRAMS for part in ("bucket", "count", "sum"))}
# What is recorded under a plain name stands in for an exported metric, so it must be in the catalogue too.
RECORDED = {rule["record"] for rule in RULES if ":" in rule.get("record", "")}
USERS_OWN = {"poolwatch:threshold:override", "poolwatch:runbooks"}
KNOWN = SERIES | RECORDED | USERS_OWN

PATTERNS = ("alert_rules/*.yml", "dashboards/*.json", "docs/*.md", "README.md")
RUNBOOKS = (ROOT / "docs/runbooks.md").read_text()
ENTRIES = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", RUNBOOKS, re.MULTILINE | re.DOTALL))


def unknown_names(text):
    """A name that ends in _ is a prefix, which something must have."""
    names = set(re.findall(r"(?<![\w/@])poolwatch(?:_[a-z]|:[a-z]\w*(?=[_:])|:(?:up|threshold)\b)[\w:]*(?<!:)", text))
    names = {name for name in names - KNOWN if not name.startswith("poolwatch_demo_")}
    return {name for name in names if not (name.endswith("_") and any(one.startswith(name) for one in KNOWN))}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_metric_that_is_named_exists(pattern):
    files = list(ROOT.glob(pattern))
    assert files
    assert {file.name: names for file in files if (names := unknown_names(file.read_text()))} == {}


def test_a_misspelt_metric_or_recorded_series_would_be_found():
    wrong = {"poolwatch_db_upp", "poolwatch_db_up_bucket", "poolwatch:executor_submitted:rate9m", "poolwatch_dbs_"}
    assert unknown_names(" ".join([*wrong, "poolwatch_db_up", "poolwatch_db_", "poolwatch:latest"])) == wrong


def test_every_alert_has_a_runbook_entry_and_every_entry_an_alert():
    assert set(ENTRIES) == {rule["alert"] for rule in ALERTS}


def test_every_alert_links_to_its_own_entry():
    for rule in ALERTS:
        assert rule["annotations"]["runbook_url"].endswith(f"#{rule['alert'].lower()}")


def test_every_link_into_the_runbooks_has_its_anchor():
    anchors = {name.lower() for name in ENTRIES}
    linked = set(re.findall(r"\]\(#(.*?)\)", RUNBOOKS))
    for file in (file for pattern in PATTERNS for file in ROOT.glob(pattern)):
        linked.update(re.findall(r"runbooks\.md#([\w-]+)", file.read_text()))
    assert linked == anchors


def test_every_entry_stops_the_bleeding_then_confirms_then_fixes():
    for name, text in ENTRIES.items():
        assert re.findall(r"^\*\*(.+?)\.\*\*", text, re.MULTILINE) == ["Stop the bleeding", "Confirm", "Fix"], name
