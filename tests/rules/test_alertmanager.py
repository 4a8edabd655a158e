import re
from itertools import count

import pytest

from alert_rules.entries import PHRASES
from tests.rules.shipped import ALERTS, FOLDER
from tests.servers.alertmanager import alertmanager_server
from tests.servers.processes import wait_until

_cases = count()


@pytest.fixture(scope="module")
def alertmanager():
    with alertmanager_server() as server:
        yield server


def alert(name, severity="critical", **labels):
    return {"alertname": name, "severity": severity, "job": "shop", "instance": "a:1", **labels}


def muted(alertmanager, cause, *others):
    """Which of the others the cause mutes. Each call has clusters of its own, so calls do not meet."""
    case = str(next(_cases))
    sent = [one | {"cluster": case + one.get("cluster", "")} for one in (cause, *others)]
    # Alertmanager learns of causes in order, and apart from storing them. Once this pair works, it knows ours.
    canary = [alert(name, pool="canary", cluster=case) for name in ("ExecutorDeadlocked", "ExecutorStalled")]
    alertmanager.send(*sent, *canary)

    def suppressed():
        return [one["labels"] for one in alertmanager.alerts() if one["status"]["state"] == "suppressed"]

    wait_until(lambda: canary[1] in suppressed())
    now = suppressed()
    assert sent[0] not in now
    return [original for original, one in zip(others, sent[1:], strict=True) if one in now]


LOCK = alert("MetadataLockPileUp", job="poolwatch", instance="x:1", target="main", kind="metadata")
SYMPTOMS = [
    alert("ConnectionPoolSaturated", pool="main"),
    alert("ConnectionAcquireTimeouts", "warning", pool="main"),
    alert("ExecutorFailing", pool="web"),
    alert("OperationFailing", operation="pay"),
    alert("RequestsQueued"),
]


@pytest.mark.parametrize("name", ["MetadataLockPileUp", "RowLockPileUp", "HotRow", "LockPileUpRecent"])
def test_a_lock_mutes_its_symptoms_in_every_application_of_its_database(alertmanager, name):
    cause = LOCK | {"alertname": name, "database": "shop", "namespace": "monitoring"}
    tied = [one | {"database": "shop", "namespace": "apps"} for one in SYMPTOMS]
    assert muted(alertmanager, cause, *tied) == tied


@pytest.mark.parametrize(
    ("cause", "symptom"),
    [
        ({"database": "shop"}, {"database": "billing"}),
        ({"database": "shop"}, {}),
        ({}, {"database": "shop"}),
        ({}, {}),
        ({"database": "shop", "alertname": "HotRow", "severity": "warning"}, {"database": "shop"}),
        ({"database": "shop"}, {"database": "shop", "cluster": "staging"}),
    ],
    ids=str,
)
def test_a_lock_never_mutes_an_unrelated_service(alertmanager, cause, symptom):
    assert muted(alertmanager, LOCK | cause, *(one | symptom for one in SYMPTOMS)) == []


def test_a_lock_never_mutes_what_will_outlast_it(alertmanager):
    others = [alert(name, database="shop") for name in ("ExecutorDeadlocked", "RetryLoop", "PoolwatchDown", "DiskFull")]
    assert muted(alertmanager, LOCK | {"database": "shop"}, *others) == []


def test_a_lock_mutes_its_effects_on_its_own_server_only(alertmanager):
    own = LOCK | {"alertname": "DatabaseLongDDL", "severity": "warning"}
    assert muted(alertmanager, LOCK, own, own | {"target": "replica"}) == [own]


@pytest.mark.parametrize(
    ("cause", "symptom", "subject"),
    [
        ("ConnectionPoolSaturated", "ConnectionPoolSaturated", "pool"),
        ("ConnectionAcquireSlow", "ConnectionAcquireSlow", "pool"),
        ("ExecutorDeadlocked", "ExecutorStalled", "pool"),
        ("ExecutorStalled", "ExecutorBacklogGrowing", "pool"),
        ("ExecutorSlowAndFailing", "ExecutorQueueWaitHigh", "pool"),
        ("OperationSlowAndFailing", "OperationSlow", "operation"),
        ("DeadlockStorm", "DeadlockStorm", "target"),
        ("HotRow", "LockTimeoutStorm", "target"),
        ("MetadataLockPileUp", "LockWaitLong", "target"),
        ("ReplicationBlocked", "LockWaitLong", "target"),
    ],
)
def test_a_critical_alert_mutes_the_lesser_one_only_for_the_same_subject(alertmanager, cause, symptom, subject):
    same = alert(symptom, "warning", **{subject: "p"})
    others = [same | {label: "other"} for label in (subject, "job", "instance", "namespace", "cluster")]
    assert muted(alertmanager, alert(cause, **{subject: "p"}), same, *others) == [same]


def test_queued_requests_mute_the_servers_own_executor_and_no_other(alertmanager):
    own = [alert("ExecutorStalled", pool=server) for server in PHRASES["servers"].split("|")]
    others = own[0] | {"pool": "jobs"}, own[0] | {"instance": "b:1"}
    assert muted(alertmanager, alert("RequestsQueued"), *own, *others) == own


def test_only_critical_alerts_page(alertmanager):
    alertmanager.send(*(alert("Routed", severity) for severity in ("critical", "warning", "info")))
    routes = {
        one["labels"]["severity"]: one["receivers"]
        for one in alertmanager.alerts()
        if one["labels"]["alertname"] == "Routed"
    }
    assert routes == {"critical": [{"name": "page"}], "warning": [{"name": "chat"}], "info": [{"name": "chat"}]}
    wait_until(lambda: [one for one in alertmanager.deliveries if one.labels["alertname"] == "Routed"])


def test_a_retry_loop_mutes_the_failures_of_its_own_operation(alertmanager):
    failing = alert("OperationFailing", operation="pay")
    del failing["instance"]
    assert muted(alertmanager, alert("RetryLoop", operation="pay"), failing, failing | {"operation": "b"}) == [failing]


def test_an_outage_of_many_pods_and_routes_is_one_notification(alertmanager):
    alertmanager.send(*(alert("Outage", instance=f"{pod}:1", operation=f"GET /{pod % 20}") for pod in range(500)))

    def groups():
        return [one.group for one in alertmanager.deliveries if one.labels["alertname"] == "Outage"]

    wait_until(lambda: len(groups()) >= 500)
    assert len(set(groups())) == 1


def test_every_alert_that_it_names_exists():
    named = set()
    for pattern in re.findall(r'alertname=~?"(.+?)"', (FOLDER / "alertmanager.yml").read_text()):
        for before, choices, after in re.findall(r"(\w*)(?:\((.+?)\))?(\w*)", pattern):
            named |= {before + choice + after for choice in choices.split("|")}
    assert "RowLockPileUp" in named
    assert named - {""} <= {rule["alert"] for rule in ALERTS}
