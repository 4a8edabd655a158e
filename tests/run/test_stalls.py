"""Stalls that only another process can tell of, and workers that cannot be seen."""

import json
import os
import signal
from contextlib import closing

import pytest

from tests.run.services import NOT_UP_YET, script
from tests.servers.http import get
from tests.servers.processes import free_port, wait_until
from tests.servers.redis import redis_server


def first_finding(program, kind):
    def found():
        findings = json.loads(get(f"{program.endpoint}/api/status", timeout=60))["findings"]
        return findings and findings[0]["kind"] == kind and findings[0]

    return wait_until(found, ignoring=NOT_UP_YET, interval=0.5, timeout=60)


def test_a_call_that_holds_the_gil_is_an_outage_with_its_line_and_a_stop_is_told_apart(tmp_path):
    source = """
        import re, time
        from concurrent.futures import ThreadPoolExecutor
        def check():
            time.sleep(1)
            re.match("(a+)+b", "a" * 99)
        ThreadPoolExecutor(1, "jobs").submit(check).result()
    """
    with script(tmp_path, source) as program:
        try:
            frozen = first_finding(program, "process-frozen")
            os.kill(program.process.pid, signal.SIGSTOP)
            wait_until(lambda: "is stopped" in first_finding(program, "process-frozen")["story"])
        finally:
            program.process.kill()

    assert (frozen["severity"], frozen["site"]) == ("critical", f"{tmp_path}/program.py:5")


def test_a_forked_worker_that_calls_its_own_server_is_told_so(tmp_path):
    port = free_port()
    source = f"""
        import urllib.request
        def app(environ, start_response):
            urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open("http://127.0.0.1:{port}/")
        if __name__ == "__main__":
            import os, sys
            os.execv(sys.executable, [sys.executable, "-m", "gunicorn", "-t90", "-b127.0.0.1:{port}", "program:app"])
    """
    with script(tmp_path, source, HOME=str(tmp_path)) as program:
        program.port = port
        with closing(wait_until(lambda: program.send("/"), ignoring=NOT_UP_YET)):
            stalled = first_finding(program, "stalled")
        os.killpg(program.process.pid, signal.SIGKILL)

    assert f"worker waits for this very server, `127.0.0.1:{port}`, at `program.py:3`" in stalled["story"]


def test_greenlets_name_their_peer_and_line(tmp_path):
    source = """
        from gevent import monkey; monkey.patch_all()
        import socket, time
        from concurrent.futures import ThreadPoolExecutor
        silent = socket.create_server(("127.0.0.1", 0))
        def call():
            socket.create_connection(silent.getsockname()).recv(1)
        pool = ThreadPoolExecutor(3, "jobs")
        while True:
            pool.submit(call)
            time.sleep(0.5)
    """
    with script(tmp_path, source) as program:
        stalled = first_finding(program, "stalled")

    assert stalled["story"].startswith("3 of 3 busy workers wait for `127.0.0.1:")
    assert stalled["site"] == f"{tmp_path}/program.py:6"


WORKERS = {
    "Dramatiq": "import dramatiq.brokers.stub as stub, dramatiq; dramatiq.Worker(stub.StubBroker()).start()",
    "RQ": "import os, redis, rq; rq.Worker(['jobs'], connection=redis.from_url(os.environ['URL'])).work()",
    "Twisted": "from twisted.python.threadpool import ThreadPool; ThreadPool().start()",
}


@pytest.mark.parametrize("framework", WORKERS)
def test_workers_with_no_integration_are_named_as_unseen(framework, tmp_path):
    source = f"{WORKERS[framework]}; import time; time.sleep(600)"
    with redis_server() as redis, script(tmp_path, source, URL=redis.url) as program:
        finding = first_finding(program, "workers-unwatched")
        program.process.kill()

    assert (finding["severity"], framework in finding["headline"]) == ("blind", True)
