"""`run` in front of real pre-fork servers."""

import os
import signal
from contextlib import suppress

import pytest

from tests.run.services import NOT_UP_YET, assert_none_fell, gunicorn, script, service, state_directories, uvicorn
from tests.servers.http import get
from tests.servers.processes import wait_until

RECYCLING = ("--workers=2", "--max-requests=7")
SERVERS = {
    "flask-sync": gunicorn("on_flask:app", *RECYCLING),
    "flask-gthread-preload": gunicorn("on_flask:app", *RECYCLING, "--threads=2", "--preload"),
    "django-sync-preload": gunicorn("on_django:app", *RECYCLING, "--preload"),
    "django-gthread": gunicorn("on_django:app", *RECYCLING, "--threads=2"),
    "fastapi-uvicorn": uvicorn("on_fastapi:app", "--workers=2", "--limit-max-requests=10"),
}


def order(shop):
    """A worker that is being recycled may drop a connection that it has not read."""
    return wait_until(lambda: shop.request("/orders/1"), ignoring=NOT_UP_YET)[1]


@pytest.mark.parametrize("server", SERVERS)
def test_totals_are_exact_and_never_fall_while_workers_are_recycled(server, tmp_path):
    with service(SERVERS[server], tmp_path) as shop:
        workers, orders = set(), 0
        before = shop.scrape_until(lambda seen: seen.samples)
        while len(workers) < 4:
            workers.add(order(shop))
            orders += 1
            if orders % 3 == 0:
                assert_none_fell(before, before := shop.scrape())

        def settled(seen):
            requests = [one for one in seen.series("operation_finished_total") if "/orders/" in one.labels["operation"]]
            return (
                sum(one.value for one in requests) == orders
                and seen.value("executor_tasks_finished_total", pool="jobs", outcome="ok") == orders
                and seen.value("executor_run_seconds_count", pool="jobs") == orders
                and seen.value("executor_workers_max", pool="jobs") == 4  # Neither dead workers' nor the master's.
            )

        pools = {one.labels["pool"] for one in shop.scrape_until(settled).series("executor_workers_max")}
        assert ("gunicorn" in pools, "anyio" in pools) == ("fastapi" not in server, "fastapi" in server)
    assert "poolwatch" not in shop.log_without_incidents
    wait_until(lambda: not state_directories(tmp_path))


@pytest.mark.parametrize(
    "server",
    [gunicorn("on_flask:app", "--workers=3", "--preload"), uvicorn("on_fastapi:app", "--workers=2")],
    ids=["gunicorn", "uvicorn"],
)
def test_one_workers_wedge_is_in_every_scrape_and_its_totals_outlive_sigkill(server, tmp_path):
    with service(server, tmp_path) as shop:
        order(shop)
        worker = int(shop.request("/wedge")[1])
        shop.scrape_until(lambda seen: seen.value("executor_workers_busy", pool="jobs") == 2)
        for _ in range(20):
            before = shop.scrape()
            assert before.value("executor_utilization_ratio", pool="jobs") == 1
            assert before.value("executor_queue_size", pool="jobs") == 1
            assert before.value("executor_stalled_seconds", pool="jobs") > 0

        os.kill(worker, signal.SIGKILL)

        after = shop.scrape_until(lambda seen: seen.value("executor_workers_busy", pool="jobs") == 0)
        assert after.value("executor_stalled_seconds", pool="jobs") == 0
        assert_none_fell(before, after)


@pytest.mark.parametrize("freeze", ["stopped", "holding the GIL"])
def test_a_frozen_workers_ages_keep_rising_and_it_is_listed_without_frames(freeze, tmp_path):
    with service(gunicorn("on_flask:app", "--timeout=600"), tmp_path) as shop:
        worker = int(shop.request("/wedge")[1])
        shop.scrape_until(lambda seen: seen.value("executor_workers_busy", pool="jobs") == 2)
        wait_until(lambda: "in wait_for" in get(f"{shop.endpoint}/debug/threads"))
        try:
            if freeze == "stopped":
                os.kill(worker, signal.SIGSTOP)
            else:
                shop.request("/gil")

            first = shop.scrape_until(lambda seen: seen.value("process_staleness_seconds") > 1.5)
            later = shop.scrape()
            threads = get(f"{shop.endpoint}/debug/threads", timeout=60)
        finally:
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)

    for age in ("executor_oldest_running_seconds", "executor_oldest_queued_seconds", "executor_stalled_seconds"):
        assert later.value(age, pool="jobs") > first.value(age, pool="jobs") > 1.5
    assert str(worker) in threads
    assert "in wait_for" not in threads


def test_djangos_executors_for_single_requests_are_one_pool_with_no_limit(tmp_path):
    with service(uvicorn("on_django:asgi_app"), tmp_path) as shop:
        stuck = [shop.send("/hang/wedge") for _ in range(3)]
        seen = shop.scrape_until(lambda seen: seen.value("executor_workers_busy", pool="asgiref") == 3)
        for connection in stuck:
            connection.close()

    assert seen.value("executor_tasks_finished_total", pool="asgiref", outcome="ok") > 0
    assert seen.value("executor_utilization_ratio", pool="asgiref") is None


def test_gunicorns_control_socket_is_not_reported_as_the_programs_event_loop(tmp_path):
    def server(port):
        command = gunicorn("on_flask:app", f"--control-socket={tmp_path}/control")(port)
        return [word for word in command if word != "--no-control-socket"]

    with service(server, tmp_path) as shop:
        wait_until((tmp_path / "control").exists)
        order(shop)
        seen = shop.scrape_until(lambda seen: seen.value("executor_tasks_submitted_total", pool="jobs") == 1)

    assert not seen.series("event_loop_lag_seconds_count")
    assert seen.value("process_members") == 1


def test_what_a_uvicorn_worker_did_just_before_a_graceful_stop_is_counted(tmp_path):
    with service(uvicorn("on_fastapi:app", "--workers=2"), tmp_path) as shop:
        worker = int(order(shop))
        os.kill(worker, signal.SIGTERM)
        shop.scrape_until(lambda seen: seen.value("executor_tasks_submitted_total", pool="jobs") == 1)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start workers as another user")
def test_workers_that_drop_their_privileges_still_report(tmp_path):
    source = """
        import os, time
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1, "jobs")
        if not os.fork():
            os.setuid(65534)
            pool.submit(int).result()
        time.sleep(600)
    """
    with script(tmp_path, source) as program:
        program.scrape_until(lambda seen: seen.value("executor_tasks_submitted_total", pool="jobs") == 1)
