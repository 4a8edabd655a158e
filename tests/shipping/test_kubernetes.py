"""The manifests as kustomize renders them, against the schemas of Kubernetes and the Prometheus Operator."""

import json
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from cloudcoil.models.prometheus_operator import v1 as operator

from deploy.prometheus_rule import FILE, rendered
from tests.rules.shipped import GROUPS, RULES
from tests.run.services import ROOT, environment, gunicorn
from tests.servers.exporter import POOLWATCH
from tests.servers.http import get, scrape
from tests.servers.mysql import MONITOR_PASSWORD
from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require
from tests.servers.prometheus import promtool
from tests.shipping.checks import assert_names_the_root_blocker, output_of, relocated, serving


@pytest.fixture(scope="module")
def resources():
    manifests = output_of(require("kubectl").program("kubectl"), "kustomize", FILE.parent, env={})
    return {one["kind"]: one for one in yaml.safe_load_all(manifests)}


@pytest.fixture(scope="module")
def pod(resources):
    return resources["Deployment"]["spec"]["template"]


def test_the_generated_rules_are_current():
    assert FILE.read_text() == rendered(), "run `make dashboards`"


def test_the_rule_resource_holds_every_shipped_group_and_promtool_accepts_it(resources, tmp_path):
    spec = resources["PrometheusRule"]["spec"]
    assert {group["name"]: group for group in spec["groups"]} == {group["name"]: group for group in GROUPS}
    (tmp_path / "rules.yml").write_text(json.dumps(spec))
    # The one lint is for rules of the same name, and Java's series are recorded under poolwatch's names on purpose.
    assert f"{len(RULES)} rules found" in promtool("check", "rules", "--lint=none", tmp_path / "rules.yml")
    assert len(json.dumps(spec)) < 200_000  # `kubectl apply` copies it into an annotation, of at most 256 KiB.


@pytest.mark.parametrize("kind", ["ConfigMap", "Deployment", "Service"])
@pytest.mark.parametrize("release", ["1.28", "1.37"])
def test_a_core_resource_meets_the_strict_schema(resources, kind, release):
    assert kubernetes_validate.validate(resources[kind], release, strict=True) == release


@pytest.mark.parametrize("kind", ["PodMonitor", "PrometheusRule", "ServiceMonitor"])
def test_an_operator_resource_meets_its_schema_with_no_unknown_field(resources, kind):
    parsed = getattr(operator, kind).model_validate(resources[kind])
    # The model drops a field that it does not know.
    assert parsed.model_dump(by_alias=True, exclude_unset=True) == resources[kind]


def test_the_monitor_leads_to_the_service_and_that_to_this_version_of_the_exporter(resources, pod):
    monitor, service = resources["ServiceMonitor"]["spec"], resources["Service"]
    (container,), (port,) = pod["spec"]["containers"], service["spec"]["ports"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == port["name"]
    assert container["ports"] == [{"name": port["targetPort"], "containerPort": 10480}]
    assert container["image"].endswith(f":{version('poolwatch')}")
    assert "Secret" not in resources


def on_this_machine(words, container, folder):
    """Its arguments with free loopback ports and a folder of the test's; and the ports of /metrics and of the page."""
    [incidents] = (mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "incidents")
    metrics, page = free_port(), free_port()
    local = {
        "--web.listen-address=:10480": f"--web.listen-address=127.0.0.1:{metrics}",
        "--web.listen-address=127.0.0.1:10481": f"--web.listen-address=127.0.0.1:{page}",
        f"--incidents.directory={incidents}": f"--incidents.directory={folder}/incidents",
    }
    assert local.keys() <= set(words)
    return [local.get(word, word) for word in words], metrics, page


def test_the_containers_arguments_and_volumes_run_the_main_job(resources, pod, mysql, tmp_path):
    (container,) = pod["spec"]["containers"]
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in container["volumeMounts"]}
    config = resources["ConfigMap"]["data"]["targets.yml"].replace("mysql:3306", f"127.0.0.1:{mysql.port}")
    files = {mounts["config"] / "targets.yml": config, mounts["passwords"] / "main": MONITOR_PASSWORD}
    arguments, port, page = on_this_machine(container["args"], container, tmp_path)
    with serving([*POOLWATCH, *relocated(arguments, files, tmp_path)], port, tmp_path / "log"):
        assert_names_the_root_blocker(port, mysql)
        assert get(f"http://127.0.0.1:{page}/api/incidents")
        for probe in ("livenessProbe", "readinessProbe"):
            assert get(f"http://127.0.0.1:{port}{container[probe]['httpGet']['path']}")


def test_the_application_meets_the_schema_is_found_by_its_monitor_and_runs(resources, tmp_path):
    application = yaml.safe_load(FILE.with_name("application.yaml").read_text())
    assert kubernetes_validate.validate(application, "1.37", strict=True) == "1.37"
    pod, monitor = application["spec"]["template"], resources["PodMonitor"]["spec"]
    (container,) = pod["spec"]["containers"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert {"name": monitor["podMetricsEndpoints"][0]["port"], "containerPort": 10480} in container["ports"]

    arguments, port, page = on_this_machine(container["command"][1:], container, tmp_path)
    variables = environment(tmp_path, **{one["name"]: one["value"] for one in container["env"]})
    command = [*POOLWATCH, *arguments, *gunicorn("on_flask:app")(free_port())]
    with running(command, tmp_path / "log", cwd=ROOT, env=variables):
        wait_until(lambda: scrape(f"http://127.0.0.1:{port}/metrics").series("listener_queue_size"), ignoring=OSError)
        status = json.loads(get(f"http://127.0.0.1:{page}/api/status"))
    assert (status["service"], len(status["listeners"])) == ("shop", 1)
