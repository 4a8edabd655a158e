"""What an application's alert quotes of the status page's findings."""

from tests.rules.boundaries import EXECUTOR, REQUESTS
from tests.rules.simulation import WHERE, Simulation

DEADLOCKED = {'_executor_deadlocked{pool="p"}': 1}
ADVICE = "Every worker waits for a task that is queued behind it. This will not recover by itself: restart the process."


def finding(kind, subject, site="", role="cause", severity="critical"):
    return {f'_finding{{kind="{kind}", subject="{subject}", site="{site}", role="{role}", severity="{severity}"}}': 1}


ELSEWHERE = finding("leak", "main", "db.py:7", severity="warning")


def quotes(findings, *lines, simulation=None):
    simulation = (simulation or Simulation()).given_steps([DEADLOCKED | findings] * 3)
    labels, text = WHERE | {"pool": "p", "severity": "critical"}, "\n".join((ADVICE, *lines))
    simulation.expect_alert(30, "ExecutorDeadlocked", labels, f"{EXECUTOR} is deadlocked.", text).run()


def test_it_quotes_its_own_subjects_cause_and_no_other():
    findings = finding("deadlock", "p", "{{ jobs %s.py:41") | finding("nested-submit", "p", "", "risk", "info")
    quotes(findings | ELSEWHERE, "Cause: deadlock in p, at {{ jobs %s.py:41.")


def test_an_effect_quotes_the_causes_the_worst_first():
    findings = finding("stalled", "p", "waiter.py:1", "effect") | finding("lock-pile-up", "db") | ELSEWHERE
    quotes(findings, "Cause: lock-pile-up in db.", "Cause: leak in main, at db.py:7.")


def test_it_borrows_no_cause_from_another_subject_instance_or_cluster():
    others = Simulation()
    for where in ({"instance": "b:1"}, {"cluster": "us"}):
        others.given_steps([finding("deadlock", "p", "jobs.py:41")] * 3, **where)
    quotes(ELSEWHERE, simulation=others)


def test_an_alert_of_a_whole_instance_quotes_its_causes():
    series = {'_listener_oldest_queued_seconds{listener=":80"}': 20} | finding("stalled", "gunicorn", "views.py:9")
    Simulation().given_steps([series] * 4).expect_alert(
        45,
        "RequestsQueued",
        WHERE | {"severity": "critical"},
        f"{REQUESTS} 20s, and no worker has taken them.",
        "The status page shows what the workers wait for.\nCause: stalled in gunicorn, at views.py:9.",
    ).run()
