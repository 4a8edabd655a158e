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
from tests.servers.exporter import POOLWATCH
from tests.servers.http import get
from tests.servers.mysql import MONITOR_PASSWORD
from tests.servers.processes import free_port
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


def test_the_containers_arguments_and_volumes_run_the_main_job(resources, pod, mysql, tmp_path):
    (container,), port = pod["spec"]["containers"], free_port()
    mounts = {mount["name"]: Path(mount["mountPath"]) for mount in container["volumeMounts"]}
    config = resources["ConfigMap"]["data"]["targets.yml"].replace("mysql:3306", f"127.0.0.1:{mysql.port}")
    files = {mounts["config"] / "targets.yml": config, mounts["passwords"] / "main": MONITOR_PASSWORD}
    command = [*POOLWATCH, *relocated(container["args"], files, tmp_path), f"--web.listen-address=127.0.0.1:{port}"]
    with serving(command, port, tmp_path / "log"):
        assert_names_the_root_blocker(port, mysql)
        for probe in ("livenessProbe", "readinessProbe"):
            assert get(f"http://127.0.0.1:{port}{container[probe]['httpGet']['path']}")
