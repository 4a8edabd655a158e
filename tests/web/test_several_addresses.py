"""--web.listen-address, given more than once."""

import re
import subprocess
import sys

import pytest
from prometheus_client import CollectorRegistry

import poolwatch
from poolwatch.errors import ConfigError
from tests.run.services import in_namespaces, under_run
from tests.servers.exporter import exporter
from tests.servers.http import get
from tests.servers.processes import free_port

# In a network of its own, where every interface is only loopback. The ioctl brings that up.
BOTH = """
import fcntl, socket, struct, httpx, poolwatch
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
server = poolwatch.serve([":10480", "127.0.0.1:10481"])
paths = ("metrics", "", "api/incidents", "api/incidents/x", "incidents/x", "runbooks")
for url in ("http://127.0.0.1:10480", server.url):
    print(*(httpx.get(f"{url}/{path}", trust_env=False, timeout=60).status_code for path in paths))
"""


def test_metrics_are_on_every_interface_and_the_page_only_on_the_loopback_listener():
    done = subprocess.run([*in_namespaces("--net"), sys.executable, "-c", BOTH], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["200 403 403 403 403 403", "200 200 200 404 404 200"], done.stderr


def test_serve_answers_on_each_address_and_names_them():
    with exporter("--web.listen-address=127.0.0.1:0") as served:
        urls = re.findall(r"http://[\d.:]+", served.log.read_text())
        assert len(set(urls)) == 2
        assert [get(f"{url}/-/healthy") for url in urls] == ["Healthy.\n"] * 2


def test_if_one_address_is_taken_none_is_kept(serve):
    taken, free = f"127.0.0.1:{serve().port}", f"127.0.0.1:{free_port()}"
    with pytest.raises(ConfigError, match=f"cannot listen on {taken}: the port is already in use"):
        poolwatch.serve([free, taken], registry=CollectorRegistry())
    with poolwatch.serve(free, registry=CollectorRegistry()) as server:
        assert get(f"{server.url}/-/healthy")


def test_an_address_given_twice_is_not_called_taken():
    with pytest.raises(ConfigError, match="is given twice"):
        poolwatch.serve([f"127.0.0.1:{free_port()}"] * 2, registry=CollectorRegistry())


def test_an_empty_directory_as_from_an_unset_variable_is_refused():
    done = subprocess.run([*under_run(None, "--incidents.directory="), "echo"], capture_output=True, text=True)
    assert (done.returncode, "the path is empty" in done.stderr) == (2, True)


def test_run_refuses_a_taken_address_or_a_bad_directory_before_the_program_starts(serve, tmp_path):
    (file := tmp_path / "file").touch()
    for flag, why in [
        (f"--web.listen-address=127.0.0.1:{serve().port}", "already in use"),
        (f"--incidents.directory={file}/incidents", "Not a directory"),
    ]:
        done = subprocess.run([*under_run(None, flag), "echo", "started"], capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert why in done.stderr
