"""Programs and hosts that take away what poolwatch relies on."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.run.services import assert_none_fell, environment, script, state_directories, under_run, write_script
from tests.servers.http import get, scrape
from tests.servers.processes import free_port, running, wait_until

STEPS = """
    import os, time
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(1, "jobs")
    def work(tasks):
        list(pool.map(int, range(tasks)))
    def wait_for(gate):
        while not os.path.exists(gate): time.sleep(0.02)
"""
NO_TELEMETRY = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}


def submitted(seen):
    return seen.value("executor_tasks_submitted_total", pool="jobs")


def test_closing_every_descriptor_counts_nothing_twice_and_costs_the_program_no_file(tmp_path):
    source = f"""{STEPS}
    work(100)
    wait_for("close")
    os.closerange(3, 1024)
    mine = [open(f"mine{{number}}", "w") for number in range(950)]
    time.sleep(1.2)
    work(1)
    if not os.fork():
        os._exit(any(file.write("x") != 1 or file.flush() for file in mine))
    print(os.wait()[1], flush=True)
    time.sleep(600)
    """
    with script(tmp_path, source) as program:
        program.scrape_until(lambda seen: submitted(seen) == 100)
        program.release("close")
        totals = set()
        seen = program.scrape_until(lambda seen: totals.add(submitted(seen)) or submitted(seen) > 100)
        wait_until(lambda: program.log)

    assert totals <= {100, 101}
    assert seen.value("executor_workers_max", pool="jobs") == 1
    assert program.log == "0\n"
    assert {path.read_text() for path in tmp_path.glob("mine*")} == {"x"}


@pytest.mark.parametrize("removes", ["the directory", "its files"])
def test_a_cleaner_of_temporary_files_loses_no_total_and_stops_nothing(removes, tmp_path):
    source = f"""{STEPS}
    if not os.fork():
        work(7)
        os._exit(0)
    os.wait()
    work(3)
    wait_for("cleaned")
    work(5)
    time.sleep(600)
    """
    with script(tmp_path, source) as program:
        before = program.scrape_until(lambda seen: submitted(seen) == 10)
        (state,) = state_directories(tmp_path)
        wait_until(lambda: len(list(state.glob("*.worker"))) == 1)
        if removes == "the directory":
            shutil.rmtree(state)
        else:
            for path in list(state.iterdir()):
                path.unlink()
        assert_none_fell(before, program.scrape())
        program.release("cleaned")
        program.scrape_until(lambda seen: submitted(seen) == 15 and seen.value("process_staleness_seconds") < 1)
    assert program.log == ""
    wait_until(lambda: not state_directories(tmp_path))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start workers as another user")
def test_a_worker_that_can_no_longer_report_goes_stale_and_does_not_vanish(tmp_path):
    source = f"""{STEPS}
    work(1)
    wait_for("close")
    os.setuid(65534)
    os.closerange(3, 1024)
    time.sleep(600)
    """
    with script(tmp_path, source) as program:
        program.scrape_until(lambda seen: submitted(seen) == 1)
        program.release("close")
        assert submitted(program.scrape_until(lambda seen: seen.value("process_staleness_seconds") > 2)) == 1


@pytest.mark.parametrize(
    "patch", ["import eventlet; eventlet.monkey_patch()", "from gevent import monkey; monkey.patch_all()"]
)
def test_green_threads_and_short_lived_executors_do_not_freeze_the_reports(patch, tmp_path):
    source = f"""
        {patch}
        import time
        from concurrent.futures import ThreadPoolExecutor
        end = time.monotonic() + 3
        while time.monotonic() < end:
            with ThreadPoolExecutor(2, "brief") as brief:
                brief.submit(int).result()
        pool = ThreadPoolExecutor(1, "jobs")
        futures = [pool.submit(time.sleep, 600) for _ in range(3)]
        time.sleep(600)
    """
    with script(tmp_path, source) as program:
        seen = program.scrape_until(lambda seen: seen.value("executor_queue_size", pool="jobs") == 2)

    brief = seen.value("executor_tasks_submitted_total", pool="brief")
    assert seen.value("executor_tasks_finished_total", pool="brief", outcome="ok") == brief > 10
    assert "poolwatch" not in program.log_without_incidents


@pytest.mark.parametrize("order", ["PATCH; SERVE", "SERVE; PATCH"])
@pytest.mark.parametrize(
    "patch", ["import eventlet; eventlet.monkey_patch()", "from gevent import monkey; monkey.patch_all()"]
)
def test_serve_answers_while_a_green_program_is_blocked(patch, order, mysql, tmp_path):
    port = free_port()
    serve = f"import poolwatch; poolwatch.serve('127.0.0.1:{port}', db='db={mysql.monitor_url}')"
    source = f"""
        {order.replace("PATCH", patch).replace("SERVE", serve)}
        import ctypes
        with poolwatch.operation("blocked"):
            ctypes.CDLL(None).sleep(600)  # No hub runs meanwhile.
    """
    url = f"http://127.0.0.1:{port}"
    with running([sys.executable, write_script(tmp_path, source)], tmp_path / "log", stop=9):
        wait_until(lambda: scrape(f"{url}/metrics").value("operation_in_progress") == 1, ignoring=(OSError,))
        assert scrape(f"{url}/metrics").value("db_up") == 1
        assert json.loads(get(f"{url}/api/status"))["databases"][0]["connections"]


@pytest.mark.parametrize("first", ["poolwatch", "opentelemetry"])
def test_opentelemetrys_launcher_and_run_work_in_either_order_for_children_too(first, tmp_path):
    source = f"""{STEPS}
    import subprocess, sys
    from opentelemetry import trace
    work(1)
    print(type(trace.get_tracer_provider()).__name__, flush=True)
    subprocess.run([sys.executable, __file__, "child"]) if len(sys.argv) == 1 else None
    time.sleep(600)
    """
    port = free_port()
    launchers = [under_run(port), [Path(sys.executable).with_name("opentelemetry-instrument")]]
    outer, inner = launchers if first == "poolwatch" else launchers[::-1]
    command = [*outer, *inner, sys.executable, write_script(tmp_path, source)]
    variables = environment(tmp_path, **NO_TELEMETRY, OTEL_PYTHON_TRACER_PROVIDER="sdk_tracer_provider")
    with running(command, tmp_path / "log", cwd=tmp_path, env=variables):
        wait_until(lambda: submitted(scrape(f"http://127.0.0.1:{port}/metrics")) == 2, ignoring=(OSError,))
    assert (tmp_path / "log").read_text().count("TracerProvider\n") == 2


def test_a_processs_first_anyio_calls_are_counted(tmp_path):
    source = """
        import asyncio, time, anyio.to_thread
        async def main():
            await asyncio.gather(*(anyio.to_thread.run_sync(time.sleep, 600) for _ in range(45)))
        asyncio.run(main())
    """
    with script(tmp_path, source) as program:
        program.scrape_until(
            lambda seen: (
                [seen.value(f"executor_{one}", pool="anyio") for one in ("workers_busy", "queue_size")] == [40, 5]
            )
        )


def test_a_subclass_that_replaces_its_queue_is_seen_and_one_with_its_own_way_is_blind(tmp_path):
    source = """
        import queue, time
        from concurrent.futures import ThreadPoolExecutor
        from gevent import threadpool
        class Bounded(ThreadPoolExecutor):
            def __init__(self):
                super().__init__(2, "jobs")
                self._work_queue = queue.Queue(50)
        pools = [Bounded(), threadpool.ThreadPoolExecutor(2, thread_name_prefix="green")]
        futures = [pools[0].submit(time.sleep, 600) for _ in range(40)]
        time.sleep(600)
    """
    with script(tmp_path, source) as program:
        seen = program.scrape_until(lambda seen: seen.value("executor_queue_size", pool="jobs") == 38)
        status = json.loads(get(f"{program.endpoint}/api/status"))

    assert seen.value("executor_workers_busy", pool="jobs") == 2
    assert ("executor-partly-seen", "green") in [(one["kind"], one["subject"]) for one in status["findings"]]
    assert [one["workers_busy"] for one in status["executors"]] == [None, 2]
