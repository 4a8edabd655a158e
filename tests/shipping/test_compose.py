"""The Compose stack: checked by each part's own tool, and run without Docker as far as that goes."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from tests.dashboards.queries import panel, substituted
from tests.rules.shipped import FILES, ROOT
from tests.servers.exporter import POOLWATCH
from tests.servers.processes import free_port, wait_until
from tests.servers.programs import require
from tests.servers.prometheus import prometheus_server, promtool
from tests.shipping.checks import output_of, serving

FOLDER = ROOT / "deploy/compose"


@pytest.fixture(scope="module")
def services():
    compose = require("docker-compose").program("docker-compose")
    return json.loads(output_of(compose, "config", "--format=json", cwd=FOLDER, env={}))["services"]


def mounted(service, path):
    """The file in the project that a service sees at this path."""
    (volume,) = (one for one in service["volumes"] if Path(path).is_relative_to(one["target"]))
    return Path(volume["source"], Path(path).relative_to(volume["target"]))


def address(services, name):
    return f"{name}:{services[name]['ports'][0]['target']}"


def test_ports_are_published_on_loopback_only_and_mounts_exist_and_are_read_only(services):
    assert services.keys() == {"mysql", "demo", "prometheus", "alertmanager", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    for service in services.values():
        assert all(Path(volume["source"]).exists() and volume["read_only"] for volume in service["volumes"])
    assert Path(*services["demo"]["build"].values()) == ROOT / "Dockerfile"


def test_prometheus_loads_every_rule_file_and_knows_the_other_services(services, tmp_path):
    file = Path(shutil.copy(mounted(services["prometheus"], "/etc/prometheus/prometheus.yml"), tmp_path))
    shutil.copytree(mounted(services["prometheus"], "/etc/prometheus/alert_rules"), tmp_path / "alert_rules")
    assert f"{len(FILES)} rule files found" in promtool("check", "config", file)
    config = yaml.safe_load(file.read_text())
    assert config["scrape_configs"][0]["static_configs"][0]["targets"] == [address(services, "demo")]
    assert config["alerting"]["alertmanagers"][0]["static_configs"] == [
        {"targets": [address(services, "alertmanager")]}
    ]


def test_amtool_accepts_the_alertmanager_configuration(services):
    file = mounted(services["alertmanager"], "/etc/alertmanager/alertmanager.yml")
    assert "SUCCESS" in output_of(require("alertmanager").program("amtool"), "check-config", file)


def test_grafana_is_given_prometheus_and_opens_on_the_overview(services):
    grafana = services["grafana"]

    def provisioned(kind):
        return yaml.safe_load(mounted(grafana, f"/etc/grafana/provisioning/{kind}/poolwatch.yml").read_text())

    assert provisioned("datasources")["datasources"][0]["url"] == f"http://{address(services, 'prometheus')}"
    assert mounted(grafana, provisioned("dashboards")["providers"][0]["options"]["path"]) == ROOT / "dashboards"
    home = mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert json.loads(home.read_text())["uid"] == "poolwatch-overview"


@pytest.fixture
def demo_account(services, mysql):
    script = mounted(services["mysql"], "/docker-entrypoint-initdb.d/poolwatch.sql").read_text()
    mysql.execute(*filter(str.strip, script.split(";")))
    yield
    mysql.execute("DROP USER demo")


@pytest.mark.usefixtures("demo_account")
def test_the_demo_with_its_account_and_login_brings_a_root_blocker_to_the_overview(services, mysql, tmp_path):
    demo, port = services["demo"], free_port()
    web_file = str(mounted(demo, "/etc/poolwatch/web.yml"))
    arguments = [
        word.replace("mysql:3306", f"127.0.0.1:{mysql.port}").replace("/etc/poolwatch/web.yml", web_file)
        for word in demo["command"]
    ]
    (job,) = yaml.safe_load((FOLDER / "prometheus.yml").read_text())["scrape_configs"]
    job["static_configs"][0]["targets"] = [f"127.0.0.1:{port}"]
    roots = substituted("overview", panel("overview", "Root blockers")["targets"][0]["expr"])

    command = [*POOLWATCH, *arguments, f"--web.listen-address=127.0.0.1:{port}"]
    with (
        serving(command, port, tmp_path / "log", env=os.environ | demo["environment"]) as process,
        prometheus_server({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]}) as prometheus,
    ):
        wait_until(
            lambda: prometheus.query(f"({roots}) == 1 and on () poolwatch_db_waiting_ddl_session_id"),
            timeout=90,
            interval=0.5,
        )
    assert process.returncode == 0
    assert not mysql.execute("SHOW DATABASES LIKE 'poolwatch_demo%'")
