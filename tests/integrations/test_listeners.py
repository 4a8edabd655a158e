"""The accept queues of programs that have no integration."""

import os
import signal
import socket
import struct
import sys
import time
from contextlib import ExitStack

import pytest

from poolwatch.prefork.listener_names import MAX_LISTENERS, ListenerNames
from poolwatch.prefork.program import Program as Endpoint
from poolwatch.prefork.sock_diag import Listener, SockDiag
from tests.run.services import Program, environment, gunicorn, script, service, state_directories, under_run
from tests.servers.processes import free_port, running

# Two processes share every socket. They accept from the Unix one, once, when told to.
RAW_SOCKETS = """
    import os, socket, sys, time
    port, path = int(os.environ["PORT"]), os.environ["SOCKET"]
    sockets = [socket.create_server(("127.0.0.1", port), backlog=7, reuse_port=True) for _ in range(2)]
    sockets.append(socket.create_server(("::1", port), family=socket.AF_INET6, backlog=8))
    sockets.append(socket.create_server("\\0" + path, family=socket.AF_UNIX, backlog=9))
    sockets.append(socket.create_server(path, family=socket.AF_UNIX, backlog=10))
    sockets.append(socket.create_server(("127.0.0.1", 0), backlog=11))
    if os.fork():
        while not os.path.exists("accept"):
            time.sleep(0.02)
        accepted = [sockets[4].accept() for _ in range(3)]
    time.sleep(600)
"""


def by_listener(seen, name):
    return {one.labels["listener"]: one.value for one in seen.series(f"listener_{name}")}


def connect(clients, family, address, times):
    made = [clients.enter_context(socket.socket(family)) for _ in range(times)]
    for client in made:
        client.connect(address)
    return made


def test_every_kind_of_socket_is_counted_once_even_while_the_program_is_stopped(tmp_path):
    port, path = free_port(), str(tmp_path / "s")
    v4, v6, abstract, unix = f"127.0.0.1:{port}", f"[::1]:{port}", f"unix:@{path}", f"unix:{path}"
    backlogs = {v4: 14, v6: 8, abstract: 9, unix: 10, "127.0.0.1:*": 11}
    variables = {"PORT": str(port), "SOCKET": path, "ABSTRACT": f"@{path}"}
    with (
        socket.create_server(("127.0.0.1", 0)),  # Another program's.
        script(tmp_path, RAW_SOCKETS, **variables) as program,
        ExitStack() as clients,
    ):
        calm = program.scrape_until(lambda seen: by_listener(seen, "queue_capacity") == backlogs)
        assert by_listener(calm, "queue_size") == by_listener(calm, "oldest_queued_seconds")
        assert by_listener(calm, "queue_size") == dict.fromkeys(backlogs, 0)

        os.killpg(program.process.pid, signal.SIGSTOP)
        clients.callback(os.killpg, program.process.pid, signal.SIGCONT)
        began = time.monotonic()
        connect(clients, socket.AF_INET, ("127.0.0.1", port), 6)[0].close()
        (reset,) = connect(clients, socket.AF_INET6, ("::1", port), 1)
        reset.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        reset.close()
        connect(clients, socket.AF_UNIX, f"\0{path}", 2)
        connect(clients, socket.AF_UNIX, path, 3)[0].close()
        queues = {v4: 6, v6: 1, abstract: 2, unix: 3}
        seen = program.scrape_until(lambda seen: all(by_listener(seen, "oldest_queued_seconds")[x] > 1 for x in queues))
        assert by_listener(seen, "queue_size") == {**queues, "127.0.0.1:*": 0}
        assert max(by_listener(seen, "oldest_queued_seconds").values()) < time.monotonic() - began + 0.02

        # The queue is never empty, and is as long as before, but those who waited longest have gone.
        began = time.monotonic()
        connect(clients, socket.AF_UNIX, path, 3)
        program.release("accept")
        os.killpg(program.process.pid, signal.SIGCONT)
        seen = program.scrape_until(lambda seen: by_listener(seen, "queue_size")[unix] == 3)
        assert by_listener(seen, "oldest_queued_seconds")[unix] < time.monotonic() - began


def test_an_inherited_socket_is_the_programs(tmp_path):
    endpoint = free_port()
    with socket.create_server(("127.0.0.1", 0), backlog=5) as inherited, ExitStack() as clients:
        command = [*under_run(endpoint), sys.executable, "-c", "import time; time.sleep(600)"]
        with running(command, tmp_path / "log", env=environment(tmp_path), pass_fds=[inherited.fileno()]) as process:
            connect(clients, socket.AF_INET, inherited.getsockname(), 4)
            Program(process, tmp_path, endpoint).scrape_until(lambda seen: seen.value("listener_queue_size") == 4)


@pytest.mark.parametrize(
    "serving",
    [
        """
        from http.server import BaseHTTPRequestHandler, HTTPServer
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                time.sleep(600)
        HTTPServer(("127.0.0.1", port), Handler).serve_forever()
        """,
        """
        from twisted.internet import protocol, reactor
        class Blocking(protocol.Protocol):
            def connectionMade(self):
                time.sleep(600)
        reactor.listenTCP(port, protocol.Factory.forProtocol(Blocking), interface="127.0.0.1")
        reactor.run()
        """,
    ],
    ids=["http.server", "twisted"],
)
def test_a_hung_server_shows_and_poolwatchs_own_sockets_never_do(serving, tmp_path):
    source = f"""
        import os, time, poolwatch
        poolwatch.serve("127.0.0.1:0")
        port = int(os.environ["PORT"]){serving}"""
    port = free_port()
    with script(tmp_path, source, PORT=str(port)) as program:
        program.port = port
        calm = program.scrape_until(lambda seen: seen.series("listener_queue_size"))
        with program.sending("/", 4):
            seen = program.scrape_until(lambda seen: seen.value("listener_oldest_queued_seconds") > 1)
        program.process.kill()

    assert by_listener(calm, "queue_size") == {f"127.0.0.1:{port}": 0}
    assert by_listener(seen, "queue_size") == {f"127.0.0.1:{port}": 3}


@pytest.mark.parametrize(
    ("family", "host", "port", "name"),
    [
        (socket.AF_INET, "0.0.0.0", 8000, "0.0.0.0:8000"),
        (socket.AF_INET6, "::", 50051, "[::]:50051"),
        (socket.AF_INET, "127.0.0.1", 50052, "127.0.0.1:*"),
        (socket.AF_UNIX, "/run/gunicorn.sock", 0, "unix:/run/gunicorn.sock"),
        (socket.AF_UNIX, "/run/shop-2024.sock", 0, "unix:/run/shop-2024.sock"),
        (socket.AF_UNIX, "/run/worker-31337.sock", 0, "unix:/run/worker-*.sock"),
        (socket.AF_UNIX, "/tmp/shop.sock", 0, "unix:/tmp/shop.sock"),
        (socket.AF_UNIX, "/tmp/pymp-kqzwhxvb/listener-mdkwuzpa", 0, "unix:/tmp/*"),
        (socket.AF_UNIX, "@0a3f2", 0, "unix:@*"),
        (socket.AF_UNIX, "/run/a\nb", 0, "unix:/run/a\\nb"),
    ],
)
def test_a_label_is_the_same_after_a_restart(family, host, port, name, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/tmp")
    names = ListenerNames("serve --port=50051 --bind=unix:/run/shop-2024.sock")

    assert names.of(Listener(1, family, host, port, 0, 0)) == name


def test_labels_are_capped():
    names = ListenerNames("")
    labels = [names.of(Listener(1, socket.AF_INET, "0.0.0.0", port, 0, 0)) for port in (*range(1, 200), 1)]

    assert len(set(labels)) == MAX_LISTENERS + 1
    assert labels[-2:] == ["__other__", "0.0.0.0:1"]


def test_where_the_kernel_will_not_tell_a_servers_queue_is_absent_and_not_0(tmp_path, monkeypatch, caplog):
    def forbidden(*_):
        raise PermissionError("no netlink here")

    with service(gunicorn("on_wsgi:app"), tmp_path) as shop:
        shop.scrape_until(lambda seen: seen.value("executor_queue_size", pool="gunicorn") == 0)
        monkeypatch.setattr(SockDiag, "_dump", forbidden)
        seen = Endpoint(shop.process.pid, str(*state_directories(tmp_path)), "").snapshot()

    assert {pool.name: pool.unseen for pool in seen.executors} == {"gunicorn": True, "jobs": False}
    assert not seen.listeners
    assert caplog.text.count("no netlink here") == 1
