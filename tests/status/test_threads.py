import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import CollectorRegistry

import poolwatch
from poolwatch.diagnosis.stacks import group_stacks
from poolwatch.model.threads import ThreadStack
from poolwatch.web.status.threads import as_text
from tests.servers.http import get
from tests.servers.processes import free_port, running, wait_until


def call_provider(gate, card):
    gate.wait()


def write_receipt(gate):
    gate.wait()


def test_workers_are_grouped_by_pool_and_line_with_no_values():
    registry, gate = CollectorRegistry(), threading.Event()
    pool = poolwatch.watch(ThreadPoolExecutor(5), "payments", registry=registry)
    with pool, poolwatch.serve("127.0.0.1:0", registry=registry) as server:
        try:
            for _ in range(4):
                pool.submit(call_provider, gate, "card-number")
            pool.submit(write_receipt, gate)
            dump = wait_until(lambda: "4 unmoved" in (text := get(f"{server.url}/debug/threads")) and text)
        finally:
            gate.set()

    commonest, other = dump.split("== Busy workers of payments ==\n\n")[1].split("\n\n")[:2]
    assert commonest.startswith("4 of 5 (80%), 4 unmoved")
    assert "in call_provider" in commonest
    assert other.startswith("1 of 5 (20%)")
    assert "card-number" not in dump


def test_a_thread_that_left_and_came_back_has_moved():
    def sample(line_of_the_second):
        return [
            ThreadStack(1, ident, "", "web", (f"a.py:{line} in f",))
            for ident, line in [(1, 5), (2, line_of_the_second)]
        ]

    [group] = group_stacks([sample(5), sample(9), sample(5)])
    assert (len(group.threads), group.unmoved) == (2, 1)


def test_an_unread_stack_is_not_called_unmoved_and_a_name_cannot_drive_the_terminal():
    text = as_text(group_stacks([[ThreadStack(7, 1, "a\x1b[2J\nb\udc80", "", ())]] * 3))
    assert "1 of 1 (100%): a\\x1b[2J\\nb\\udc80 (pid 7)\n    No stack:" in text


def test_the_dump_and_the_diagnosis_cover_every_worker_under_run(tmp_path):
    program = tmp_path / "forking.py"
    program.write_text(
        textwrap.dedent("""
            import os, time
            from concurrent.futures import ThreadPoolExecutor

            def parent():
                pool.submit(int).result()

            os.fork()
            pool = ThreadPoolExecutor(1, "billing")
            pool.submit(parent)
            time.sleep(120)
        """)
    )
    url = f"http://127.0.0.1:{free_port()}"
    listen = f"--web.listen-address={url.removeprefix('http://')}"
    with running([sys.executable, "-m", "poolwatch", "run", listen, "--", sys.executable, program], tmp_path / "log"):
        wait_until(lambda: "2 of 2 (100%), 2 unmoved" in get(f"{url}/debug/threads"), timeout=90, ignoring=OSError)
        wait_until(lambda: "other work, at `forking.py:6`" in get(f"{url}/api/status"), interval=0.3)
