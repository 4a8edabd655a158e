"""Panels that say what cannot be seen."""

from alert_rules.entries import DEFAULTS
from dashboards.levels import Level
from dashboards.panels import BLIND_COLOUR, Column, Panel, headline, listing, words_for
from dashboards.promql import BROKERS, DATABASES, ON_TARGET, PROCESSES, SCOPE, Subject, labelled, select


def _checks(subjects: tuple[Subject, ...]) -> str:
    """A series for each thing that should be visible: 1 if it is, and 0 if not."""
    known = " or ".join([*(subject.known for subject in subjects), select("up", 'job=~".*poolwatch.*"')])
    checks = {
        "scrape": f"{select('up')} and {ON_TARGET} ({known})",
        "freshness": f"{PROCESSES('staleness_seconds')} <= bool {DEFAULTS['process_stale_seconds']}",
        "all workers": f"1 - {PROCESSES('unshared')}",
        "all tasks": f"1 - {select('poolwatch_executor_partly_seen')}",
        "broker": f"1 - {BROKERS('unreadable')}",
    }
    for db in (subject for subject in subjects if subject.prefix == DATABASES.prefix):
        checks["database"] = db("up")
        checks["source"] = db("source_available")
        checks["collector"] = f"{db('collector_success')} * (1 - {db('collector_skipped')})"
    return "\nor ".join(labelled(expr, "check", check) for check, expr in checks.items())


def blind_spots(*subjects: Subject) -> Panel:
    return headline(
        "Blind spots",
        "Unscraped targets, frozen or unmerged workers, and unread pools, brokers, databases, sources and collectors.",
        "short",
        f"sum(1 - ({_checks(subjects)}))",
        Level(1, BLIND_COLOUR, "Purple: the other panels leave something out."),
    )


def sight(*subjects: Subject) -> Panel:
    panel = listing(
        "What can be seen",
        "The first 50 checks, failed ones first. `poolwatch check` gives the fix for a source.",
        [Column("State", f"bottomk(50, {_checks(subjects)})")],
        ["check", "source", "collector", "target", "pool", "queue", *SCOPE],
        largest_first=False,
    )
    return panel.mappings(words_for({0: ("Cannot see", BLIND_COLOUR), 1: ("Seen", "text")}))
