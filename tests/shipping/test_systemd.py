"""The unit, checked offline by systemd's own analyser. No service is started."""

import re
import signal
import sys
from pathlib import Path

import pytest

from tests.rules.shipped import ROOT
from tests.servers.exporter import POOLWATCH
from tests.servers.mysql import MONITOR_PASSWORD
from tests.servers.processes import free_port, wait_until
from tests.servers.programs import require
from tests.shipping.checks import assert_names_the_root_blocker, output_of, relocated, serving

UNIT = ROOT / "deploy/systemd/poolwatch.service"
SETTINGS = dict(re.findall(r"(?m)^(\w+)=(.*)", UNIT.read_text()))


@pytest.fixture
def analyse(tmp_path):
    systemd = require("systemd")
    (libraries,) = systemd.root.glob("usr/lib/*-linux-gnu/systemd")
    environment = systemd.environment
    environment["LD_LIBRARY_PATH"] += f":{libraries}"
    environment["SYSTEMD_UNIT_PATH"] = ":".join(str(systemd.root / f"{top}lib/systemd/system") for top in ("", "usr/"))
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/poolwatch", sys.prefix))
    return lambda *arguments: output_of(systemd.program("systemd-analyze"), *arguments, unit, env=environment)


def test_systemd_has_no_complaint(analyse):
    assert analyse("verify") == ""


def test_systemd_rates_it_as_well_confined(analyse):
    exposure = re.search(r"exposure level for poolwatch.service: ([\d.]+)", analyse("security", "--offline=true"))
    assert float(exposure[1]) < 2  # Of 10.


def test_its_command_runs_the_main_job_then_reloads_and_stops(mysql, tmp_path):
    credential, port, log = SETTINGS["LoadCredential"].partition(":")[0], free_port(), tmp_path / "log"
    files = {
        Path("/etc/poolwatch/targets.yml"): UNIT.with_name("targets.yml").read_text().replace("3306", str(mysql.port)),
        Path("/run/credentials", UNIT.name, credential): MONITOR_PASSWORD,
    }
    command = SETTINGS["ExecStart"].replace(f"/var/lib/{SETTINGS['StateDirectory']}", str(tmp_path / "state"))
    arguments = relocated(command.split()[1:], files, tmp_path)
    with serving([*POOLWATCH, *arguments, f"--web.listen-address=127.0.0.1:{port}"], port, log) as process:
        assert_names_the_root_blocker(port, mysql)
        process.send_signal(signal.Signals[SETTINGS["ExecReload"].split()[1].replace("-", "SIG")])
        wait_until(lambda: "reloaded" in log.read_text())
    assert process.returncode == 0
    assert (tmp_path / "state").is_dir()
