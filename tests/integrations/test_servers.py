"""Real servers under `run`, as executors: at rest, stuck, overloaded, frozen and killed."""

import http.client
import os
import signal
import socket
import time
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from poolwatch.model.histogram import EDGES
from tests.run.services import assert_none_fell, granian, gunicorn, service, uwsgi, waitress

APP = "on_wsgi:app"
SLOTS = 3
# By the executor's name, a dash, and the variant. Each has three slots.
SERVERS = {
    "gunicorn-sync": gunicorn(APP, "--workers=3"),
    "gunicorn-gthread": gunicorn(APP, "--threads=3"),
    "gunicorn-gevent": gunicorn(APP, "--worker-class=gevent", "--worker-connections=3"),
    "uwsgi-processes": uwsgi(APP, "--master", "--processes=3"),
    "uwsgi-threads": uwsgi(APP, "--master", "--threads=3", "--lazy-apps"),
    "waitress-threads": waitress(APP, "--threads=3"),
    "waitress-few-connections": waitress(APP, "--threads=3", "--connection-limit=10"),
    "granian-threads": granian(APP, "--blocking-threads=3"),
}
SLOW = ("uwsgi-threads", "waitress-few-connections")


def executor(seen, pool, *names):
    return tuple(seen.value(f"executor_{name}", pool=pool) for name in names)


def finished(seen, pool):
    counts = seen.series("executor_tasks_finished_total", pool=pool)
    return {one.labels["outcome"]: one.value for one in counts if one.value}


def at_rest(shop, pool, slots=SLOTS):
    """Once every worker is up, and the request that found the server up has been counted."""
    return shop.scrape_until(
        lambda seen: executor(seen, pool, "workers_max", "workers_busy") == (slots, 0) and finished(seen, pool)
    )


def p99_bucket(seen, pool):
    counts = [one.value for one in seen.series("executor_queue_wait_seconds_bucket", pool=pool)]
    return bisect_left(counts, 0.99 * counts[-1])


@pytest.mark.parametrize(
    "server", [pytest.param(one, marks=pytest.mark.slow) if one in SLOW else one for one in SERVERS]
)
def test_a_server_is_healthy_then_stuck_then_healthy(server, tmp_path):
    pool = server.partition("-")[0]
    with service(SERVERS[server], tmp_path) as shop:
        at_rest(shop, pool)
        for path in (*["/"] * 19, "/crash"):
            with suppress(http.client.RemoteDisconnected):  # uWSGI answers an exception with nothing.
                shop.request(path)
        calm = shop.scrape_until(lambda seen: finished(seen, pool) == {"ok": 20, "error": 1})
        gauges = ("queue_size", "workers_busy", "utilization_ratio", "stalled_seconds", "oldest_queued_seconds")
        assert executor(calm, pool, "tasks_submitted_total", *gauges, "partly_seen") == (21, 0, 0, 0, 0, 0, 0)
        (listener,) = calm.series("listener_queue_size")
        assert (listener.labels, listener.value) == ({"listener": f"127.0.0.1:{shop.port}"}, 0)

        began = time.monotonic()
        # Granian's queue is a lower bound while responses are under way.
        second = "/hang/wedge" if pool == "granian" else "/stream/wedge"
        with shop.sending("/hang/wedge", 1), shop.sending(second, 1):
            partly = shop.scrape_until(lambda seen: executor(seen, pool, "workers_busy") == (2,))
            assert executor(partly, pool, *gauges) == (0, 2, pytest.approx(2 / 3), 0, 0)

            with shop.sending("/hang/wedge", 21) as waiting:
                stuck = shop.scrape_until(lambda seen: seen.value("executor_stalled_seconds", pool=pool) > 2.5)
                queued, busy, utilization, stalled, oldest = executor(stuck, pool, *gauges)
                elapsed = time.monotonic() - began
                assert (busy, queued, utilization) == (3, 20, 1)
                assert 2 < oldest < elapsed
                assert stalled < elapsed
                assert executor(stuck, pool, "tasks_submitted_total") == (21 + 23,)
                saturated = [one.value("executor_saturated_seconds_total", pool=pool) for one in (partly, stuck)]
                assert 1 < saturated[1] - saturated[0] < elapsed
                shop.release("wedge")
                for connection in waiting:
                    connection.getresponse().read()

        after = shop.scrape_until(lambda seen: sum(finished(seen, pool).values()) == 44)
        assert executor(after, pool, "tasks_submitted_total", "queue_wait_seconds_count") == (44, 44)
        assert executor(after, pool, *gauges) == (0, 0, 0, 0, 0)
        prompt = [one.value("executor_queue_wait_seconds_bucket", pool=pool, le="1.0") for one in (calm, after)]
        assert prompt[1] - prompt[0] == 3
        assert_none_fell(stuck, after)
    assert "poolwatch" not in shop.log_without_incidents.replace(str(tmp_path), "")


@pytest.mark.parametrize("family", ["tcp", "unix"])
def test_in_plain_overload_the_queue_wait_p99_is_what_clients_measured(family, tmp_path):
    path, run_seconds = str(tmp_path / "shop.sock"), 0.1

    def wait_of_one(_):
        began = time.monotonic()
        with socket.socket(socket.AF_UNIX if family == "unix" else socket.AF_INET) as client:
            client.connect(path if family == "unix" else ("127.0.0.1", shop.port))
            client.sendall(b"GET /sleep/100 HTTP/1.0\r\n\r\n")
            assert b"200 OK" in client.recv(4096, socket.MSG_WAITALL)
        return time.monotonic() - began - run_seconds

    options = [f"--bind=unix:{path}"] if family == "unix" else []
    with service(gunicorn(APP, "--workers=3", *options), tmp_path) as shop, ThreadPoolExecutor(45) as clients:
        at_rest(shop, "gunicorn")
        waits = sorted(clients.map(wait_of_one, range(120)))
        seen = shop.scrape_until(lambda seen: finished(seen, "gunicorn") == {"ok": 121})

    assert waits[-2] > 1
    assert abs(p99_bucket(seen, "gunicorn") - bisect_left(EDGES, waits[-2])) <= 1
    assert seen.value("executor_queue_wait_seconds_count", pool="gunicorn") == 121


KILLERS = {
    "gunicorn": gunicorn(APP, "--workers=2", "--timeout=3"),
    "uwsgi": uwsgi(APP, "--master", "--processes=2", "--harakiri=3"),
}


@pytest.mark.parametrize("path", ["/hang/wedge", pytest.param("/gil", marks=pytest.mark.slow)])
@pytest.mark.parametrize("pool", KILLERS)
def test_killed_workers_requests_are_timeouts_and_the_stall_outlasts_them(pool, path, tmp_path):
    with service(KILLERS[pool], tmp_path) as shop:
        before = at_rest(shop, pool, slots=2)
        with shop.sending(path, 20):
            began = time.monotonic()

            def has_replaced_both(seen):
                nonlocal before
                assert_none_fell(before, before := seen)
                return finished(seen, pool).get("timeout", 0) >= 2 and executor(seen, pool, "workers_busy") == (2,)

            shop.scrape_until(has_replaced_both)
            elapsed, seen = time.monotonic() - began, shop.scrape()

    assert finished(seen, pool).keys() == {"ok", "timeout"}
    assert seen.value("executor_stalled_seconds", pool=pool) > elapsed - 1 > 2
    assert seen.value("executor_tasks_submitted_total", pool=pool) == 21
    assert seen.value("executor_queue_size", pool=pool) == seen.value("listener_queue_size") >= 12


def test_a_worker_that_dies_before_its_timeout_counts_an_error(tmp_path):
    with service(gunicorn(APP, "--timeout=600"), tmp_path) as shop:
        worker = int(shop.request("/pid")[1])
        with shop.sending("/hang/wedge", 1):
            shop.scrape_until(lambda seen: seen.value("executor_oldest_running_seconds", pool="gunicorn") > 0.6)
            os.kill(worker, signal.SIGKILL)
            shop.scrape_until(lambda seen: finished(seen, "gunicorn") == {"ok": 2, "error": 1})


def test_each_workers_own_socket_adds_to_one_queue(tmp_path):
    with service(gunicorn(APP, "--workers=2", "--reuse-port", "--backlog=64"), tmp_path) as shop:
        at_rest(shop, "gunicorn", slots=2)
        with shop.sending("/hang/wedge", 40):
            seen = shop.scrape_until(lambda seen: executor(seen, "gunicorn", "workers_busy", "queue_size") == (2, 38))

    assert (seen.value("listener_queue_size"), seen.value("listener_queue_capacity")) == (38, 128)
