"""Builds the Dockerfile and runs the image, with buildah on a Debian base made here, so with no engine or registry.

The container shares this machine's network, so its listener is moved to loopback.
"""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest
import trustme

from tests.rules.shipped import ROOT
from tests.servers.processes import free_port
from tests.servers.programs import HOME
from tests.shipping.checks import assert_names_the_root_blocker, assets_in, output_of, serving

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def debian_base():
    root = HOME / "image-base"
    if not (root / ".complete").exists():
        HOME.mkdir(exist_ok=True)
        mirrors = output_of("apt-get", "indextargets", "--format=$(REPO_URI)", "Origin: Debian", "Codename: bookworm")
        packages = "--include=python3,python3-venv,python-is-python3,ca-certificates"
        output_of("debootstrap", "--variant=minbase", packages, "bookworm", root, *mirrors.split()[:1])
        (root / ".complete").touch()
    return root


class Image:
    def __init__(self, folder, source):
        self._buildah = ["buildah", "--storage-driver=vfs", f"--root={folder}/store", f"--runroot={folder}/run"]
        base = self.buildah("from", "scratch").strip()
        self.buildah("add", base, debian_base(), "/")
        self.buildah("config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
        self.buildah("commit", "--rm", base, "base")
        options = ["--isolation=chroot", "--pull-never", "--format=docker", "--build-arg=BASE=localhost/base"]
        self.buildah("bud", *options, f"--volume={CERTIFICATES}:{CERTIFICATES}:ro", "--tag=poolwatch", source)
        self.config = json.loads(self.buildah("inspect", "--type=image", "poolwatch"))["Docker"]["config"]
        self._container = self.buildah("from", "--pull-never", "localhost/poolwatch").strip()

    def buildah(self, *arguments):
        return output_of(*self._buildah, *arguments)

    def command(self, *words, options=()):
        return [*self._buildah, "run", "--isolation=chroot", *options, self._container, "--", *words]

    @contextmanager
    def serving(self, folder, *arguments):
        """Yields the port, the exporter's process and buildah's."""
        port = free_port()
        options = [f"--env=POOLWATCH_LISTEN_ADDRESS=127.0.0.1:{port}", f"--volume={folder}:/mnt:ro"]
        command = self.command(*self.config["Entrypoint"], *arguments, options=options)
        with serving(command, port, folder / "log") as buildah:
            (process,) = (one for one in psutil.Process(buildah.pid).children(True) if one.name() == "poolwatch")
            try:
                yield port, process, buildah
            finally:
                if process.is_running():
                    process.kill()

    def is_healthy(self, port):
        kind, *words = self.config["Healthcheck"]["Test"]
        assert kind == "CMD"
        command = self.command(*words, options=[f"--env=POOLWATCH_LISTEN_ADDRESS=:{port}"])
        return subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def image(source, tmp_path_factory):
    if os.geteuid() or not all(map(shutil.which, ["apt-get", "buildah", "debootstrap"])):
        pytest.skip("building the image here needs root on Debian, and `apt-get install buildah debootstrap`")
    folder = tmp_path_factory.mktemp("image")
    try:
        yield Image(folder, source)
    finally:
        shutil.rmtree(folder)  # It is large, and pytest would keep it.


@pytest.fixture
def shared(tmp_path):
    """A folder that the image's user may read and write."""
    folder = tmp_path / "shared"
    folder.mkdir()
    os.chown(folder, 65534, 65534)
    return folder


def test_it_runs_the_main_job_without_root_and_stops_cleanly_on_sigterm(image, mysql, shared):
    with image.serving(shared, *image.config["Cmd"], f"--db=main={mysql.monitor_url}") as (port, process, buildah):
        assert set(process.uids()) == {65534}
        assert_names_the_root_blocker(port, mysql)
        process.terminate()
        assert buildah.wait(10) == 0  # Docker waits this long before it kills.


def test_it_runs_the_demo(image, shared):
    with image.serving(shared, "demo") as (port, process, buildah):
        assert image.is_healthy(port)
        process.terminate()
        assert buildah.wait(30) == 0


def test_the_health_check_fails_when_the_exporter_is_frozen_or_gone(image, shared):
    with image.serving(shared, "serve") as (port, process, buildah):
        assert image.is_healthy(port)
        process.send_signal(signal.SIGSTOP)
        assert not image.is_healthy(port)
        process.kill()
        buildah.wait(30)
        assert not image.is_healthy(port)


@pytest.mark.parametrize("protection", ["login", "tls"])
def test_the_health_check_passes_on_a_protected_listener(image, shared, protection):
    trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(shared / "server.pem")
    (shared / "tls").write_text("tls_server_config: {cert_file: server.pem, key_file: server.pem}")
    shutil.copy(ROOT / "deploy/compose/web.yml", shared / "login")
    with image.serving(shared, "serve", f"--web.config.file=/mnt/{protection}") as (port, *_):
        assert image.is_healthy(port)
    assert "Traceback" not in (shared / "log").read_text()


def test_it_writes_the_rules_and_dashboards(image, source, shared):
    output_of(*image.command("poolwatch", "assets", "/mnt", options=[f"--volume={shared}:/mnt"]))
    assert assets_in(shared) == assets_in(source)


def test_it_holds_locked_versions_and_neither_an_installer_nor_the_source(image, source):
    script = "from importlib.metadata import *; print(*(f'{one.name}=={one.version}' for one in distributions()))"
    installed = set(output_of(*image.command("python", "-I", "-c", script)).lower().replace("_", "-").split())
    (unlocked,) = installed - set((source / "requirements.lock").read_text().split())
    assert unlocked.startswith("poolwatch==")
    assert output_of(*image.command("ls", "/opt")).split() == ["poolwatch"]
    assert "source" not in output_of(*image.command("ls", "/")).split()


def test_the_build_context_leaves_out_all_that_the_wheel_does_not_need(image, source, tmp_path):
    (source / ".env").write_text("PASSWORD=private")
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . /")
    image.buildah("bud", "--isolation=chroot", f"--file={tmp_path}/Dockerfile", "--tag=context", source)
    context = image.buildah("mount", image.buildah("from", "--pull-never", "localhost/context").strip()).strip()
    needed = {"LICENSE", "README.md", "alert_rules", "dashboards", "exporter", "pyproject.toml", "requirements.lock"}
    assert set(os.listdir(context)) == needed


def test_by_default_it_listens_on_the_port_that_it_exposes(image):
    assert "POOLWATCH_LISTEN_ADDRESS=:10480" in image.config["Env"]
    assert list(image.config["ExposedPorts"]) == ["10480/tcp"]
