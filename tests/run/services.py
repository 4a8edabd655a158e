"""Real servers running the shop, and scripts, with or without `poolwatch run`."""

import http.client
import os
import subprocess
import sys
import textwrap
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.servers.exporter import POOLWATCH
from tests.servers.http import scrape
from tests.servers.processes import free_port, running, wait_until

ROOT = Path(__file__).resolve().parents[2]
NOT_UP_YET = (OSError, http.client.HTTPException)


def gunicorn(app, *options):
    command = [sys.executable, "-m", "gunicorn", "--no-control-socket", "--graceful-timeout=1", *options]
    return lambda port: [*command, f"--bind=127.0.0.1:{port}", f"tests.run.shop.{app}"]


def uwsgi(app, *options):
    """An `app` of None is for options that name it."""
    command = [str(Path(sys.executable).with_name("uwsgi")), f"--home={sys.prefix}", "--die-on-term", "--need-app"]
    command += ["--disable-logging", "--worker-reload-mercy=1", *options]
    module = [f"--module=tests.run.shop.{app}"] if app else []
    return lambda port: [*command, f"--http-socket=127.0.0.1:{port}", *module]


def waitress(app, *options):
    command = [sys.executable, "-m", "waitress", *options]
    return lambda port: [*command, f"--listen=127.0.0.1:{port}", f"tests.run.shop.{app}"]


def granian(app, *options):
    command = [sys.executable, "-m", "granian", "--interface=wsgi", "--workers-kill-timeout=1", *options]
    return lambda port: [*command, "--host=127.0.0.1", f"--port={port}", f"tests.run.shop.{app}"]


def uvicorn(app, *options):
    command = [sys.executable, "-m", "uvicorn", "--no-access-log", "--timeout-graceful-shutdown=1", *options]
    return lambda port: [*command, f"--port={port}", f"tests.run.shop.{app}"]


def aiohttp(port):
    return [sys.executable, "-m", "tests.run.shop.on_aiohttp", str(port)]


def under_run(port=None, *flags):
    return [*POOLWATCH, "run", f"--web.listen-address=127.0.0.1:{port or free_port()}", *flags, "--"]


def in_namespaces(*flags):
    """A command's prefix. The test skips where this user cannot have them."""
    prefix = ("unshare", "--user", "--map-root-user", *flags)
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("this machine gives no user namespaces")
    return prefix


def environment(folder, **more):
    """State directories are made in `folder`."""
    return {**os.environ, "TMPDIR": str(folder), "SHOP_FOLDER": str(folder), **more}


def state_directories(folder):
    return list(Path(folder).glob("poolwatch-state-*"))


@dataclass
class Program:
    process: subprocess.Popen
    folder: Path
    endpoint_port: int
    port: int = 0
    own_metrics_port: int = 0

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def log_without_incidents(self):
        """On a busy machine, a program really does stall."""
        return "".join(line for line in self.log.splitlines(True) if "poolwatch incident " not in line)

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.endpoint_port}"

    def scrape(self):
        return scrape(f"{self.endpoint}/metrics")

    def scrape_until(self, condition, read=None):
        """The first scrape of which the condition holds."""
        last = None

        def holds():
            nonlocal last
            last = (read or self.scrape)()
            return condition(last)

        try:
            wait_until(holds, interval=0.1, ignoring=(*NOT_UP_YET, TypeError), timeout=60)
        except AssertionError as error:
            series = [line for line in (last.text if last else "").splitlines() if "_bucket" not in line]
            error.add_note("\n".join([*(line for line in series if line.startswith("poolwatch")), self.log]))
            raise
        return last

    def send(self, path, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, headers={"Connection": "close"})
        return connection

    @contextmanager
    def sending(self, path, times):
        """Requests whose answers nobody reads."""
        with ExitStack() as connections:
            yield [connections.enter_context(closing(self.send(path))) for _ in range(times)]

    def request(self, path, method="GET"):
        with closing(self.send(path, method)) as connection:
            response = connection.getresponse()
            return response.status, response.read().decode()

    def release(self, gate):
        (self.folder / gate).touch()


@contextmanager
def service(server, folder, *, run=True, uses="", **variables):
    port, endpoint_port, own_port = free_port(), free_port(), free_port()
    command = [*(under_run(endpoint_port) if run else []), *server(port)]
    env = environment(folder, SHOP_USES=uses, SHOP_METRICS_PORT=str(own_port), **variables)
    with running(command, folder / "log", cwd=ROOT, env=env) as process:
        program = Program(process, folder, endpoint_port, port, own_port)

        def answers():
            assert process.poll() is None, program.log
            return program.request("/")

        wait_until(answers, ignoring=NOT_UP_YET, interval=0.1, timeout=90)
        try:
            yield program
        finally:
            program.release("wedge")


def write_script(folder, source):
    path = Path(folder, "program.py")
    path.write_text(textwrap.dedent(source).lstrip("\n"))
    return path


@contextmanager
def script(folder, source, *flags, python=sys.executable, prefix=(), **variables):
    """A script under `run`, which goes on until the block ends."""
    port = free_port()
    command = [*prefix, *under_run(port, *flags), python, write_script(folder, source)]
    with running(command, folder / "log", cwd=folder, env=environment(folder, **variables)) as process:
        yield Program(process, folder, port)


def finished(command, folder, *, variables=None, timeout=90, **options):
    env = environment(folder, **(variables or {}))
    return subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True, timeout=timeout, **options)


def _totals(seen):
    cumulative = ("_total", "_bucket", "_count", "_sum")
    return {(one.name, str(one.labels)): one.value for one in seen.samples if one.name.endswith(cumulative)}


def assert_none_fell(before, after):
    later = _totals(after)
    assert {series: value for series, value in _totals(before).items() if later.get(series, -1) < value} == {}
