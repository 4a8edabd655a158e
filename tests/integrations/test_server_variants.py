"""The ways in which each server may be started, and what a program can tell of their hooks."""

import http.client
import inspect
import re
import socket
import traceback
from contextlib import ExitStack, closing, suppress

import pytest

from poolwatch.hooks.in_place import patch_in_place
from tests.integrations.test_servers import APP, at_rest, executor, finished
from tests.run.services import ROOT, granian, gunicorn, service, uwsgi, waitress
from tests.servers.processes import wait_until

FLASK = "on_flask:app"
FILE = (f"--wsgi-file={ROOT}/tests/run/shop/on_wsgi.py", "--callable=app")
slow = pytest.mark.slow


@pytest.mark.parametrize(
    "options",
    [
        ("--master",),
        ("--lazy-apps",),
        pytest.param((), marks=slow),
        pytest.param(("--master", "--lazy-apps"), marks=slow),
        pytest.param(("--master", "--py-call-uwsgi-fork-hooks"), marks=slow),
        pytest.param(("--master", "--py-call-osafterfork"), marks=slow),
        pytest.param(("--master", "--import=uwsgidecorators"), marks=slow),
    ],
    ids=lambda options: " ".join(options) or "no master",
)
def test_every_uwsgi_worker_reports_with_no_flag_of_poolwatchs(options, tmp_path):
    with service(uwsgi(FLASK, "--processes=2", *options), tmp_path) as shop:
        at_rest(shop, "uwsgi", slots=2)
        with shop.sending("/hang/one", 1) as (held,):  # So that the other worker gets the rest.
            shop.scrape_until(lambda seen: executor(seen, "uwsgi", "workers_busy") == (1,))
            for _ in range(19):
                shop.request("/orders/1")
            shop.release("one")
            held.getresponse().read()

        shop.scrape_until(
            lambda seen: (
                finished(seen, "uwsgi") == {"ok": 21}
                and sum(one.value for one in seen.series("operation_finished_total", outcome="ok")) == 21
                and executor(seen, "jobs", "tasks_submitted_total", "workers_max") == (19, 4)
            )
        )
    assert "poolwatch:" not in shop.log


@pytest.mark.parametrize(
    ("pool", "server", "slots"),
    [
        pytest.param("uwsgi", uwsgi(None, *FILE, "--lazy-apps", "--master"), 1, id="uwsgi-file"),
        pytest.param("uwsgi", uwsgi("on_django:app", "--master"), 1, id="uwsgi-django", marks=slow),
        pytest.param("uwsgi", uwsgi(None, f"--mount=/=tests.run.shop.{APP}"), 1, id="uwsgi-mount", marks=slow),
        pytest.param(
            "uwsgi", uwsgi(APP, "--master", "--gevent=5", "--gevent-monkey-patch"), 5, id="uwsgi-gevent", marks=slow
        ),
        pytest.param("granian", granian(FLASK, "--workers=2", "--access-log"), 512, id="granian-two", marks=slow),
        pytest.param("granian", granian(APP, "--py-runtime=gevent"), None, id="granian-gevent", marks=slow),
        pytest.param("gunicorn", gunicorn(FLASK, "-k", "gevent", "--preload"), 1000, id="gevent-preload", marks=slow),
    ],
)
def test_a_hung_request_holds_a_slot(pool, server, slots, tmp_path):
    with service(server, tmp_path) as shop:
        at_rest(shop, pool, slots)
        with shop.sending("/hang/wedge", 1):
            seen = shop.scrape_until(lambda seen: seen.value("executor_oldest_running_seconds", pool=pool) > 0.5)

    assert executor(seen, pool, "workers_busy", "queue_size", "tasks_submitted_total") == (1, 0, 2)
    assert "poolwatch:" not in shop.log


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ((f"--mount=/other=tests.run.shop.{FLASK}",), "--single-interpreter"),
        pytest.param((f"--mount=/other=tests.run.shop.{FLASK}", "--lazy-apps"), "not --mount", marks=slow),
    ],
)
def test_where_uwsgis_requests_cannot_be_followed_it_says_what_to_change(options, advice, tmp_path):
    with service(uwsgi(APP, "--master", *options), tmp_path) as shop, shop.sending("/hang/wedge", 3):
        seen = shop.scrape_until(lambda seen: seen.value("listener_queue_size") == 2)

    assert advice in shop.log
    assert not seen.series("executor_workers_busy", pool="uwsgi")


def test_waitress_counts_each_pipelined_request(tmp_path):
    with service(waitress(APP), tmp_path) as shop, socket.create_connection(("127.0.0.1", shop.port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: shop\r\n\r\n" * 5)
        seen = shop.scrape_until(lambda seen: finished(seen, "waitress") == {"ok": 6})

    assert executor(seen, "waitress", "tasks_submitted_total", "queue_size", "workers_busy") == (6, 0, 0)


def test_granians_idle_connections_are_no_queue_and_clients_that_left_hide_none(tmp_path):
    with service(granian(APP, "--blocking-threads=2"), tmp_path) as shop, ExitStack() as stack:
        idle = [stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", shop.port))) for _ in range(4)]
        for connection in idle:
            connection.request("GET", "/")
            connection.getresponse().read()
        with shop.sending("/hang/wedge", 2):
            full = shop.scrape_until(lambda seen: seen.value("executor_oldest_running_seconds", pool="granian") > 1.5)
        for connection in idle[:3]:
            connection.request("GET", "/")
        shop.scrape_until(lambda seen: executor(seen, "granian", "workers_busy", "queue_size") == (2, 3))

    assert executor(full, "granian", "workers_busy", "queue_size") == (2, 0)


def test_a_child_that_a_request_forks_is_no_free_worker(tmp_path):
    with service(gunicorn(APP), tmp_path) as shop, shop.sending("/fork/wedge", 1):
        seen = shop.scrape_until(
            lambda seen: seen.value("process_members") == 2 and executor(seen, "gunicorn", "workers_busy") == (1,)
        )

    assert executor(seen, "gunicorn", "workers_max", "utilization_ratio") == (1, 1)
    assert executor(seen, "jobs", "workers_max") == (2,)


@pytest.mark.parametrize(
    "server",
    [
        pytest.param(gunicorn(APP), id="gunicorn-sync"),
        pytest.param(uwsgi(APP, "--master"), id="uwsgi"),
        pytest.param(gunicorn(APP, "--threads=2"), id="gunicorn-gthread", marks=slow),
        pytest.param(gunicorn(APP, "--worker-class=gevent"), id="gunicorn-gevent", marks=slow),
        pytest.param(waitress(APP), id="waitress", marks=slow),
        pytest.param(granian(APP), id="granian", marks=slow),
    ],
)
def test_an_application_and_its_log_are_as_without_run(server, tmp_path):
    def observe(run):
        (folder := tmp_path / str(run)).mkdir()
        with service(server, folder, run=run) as shop:
            shop.release("broken")
            answers = [shop.request("/self")]
            for path in ("/crash", "/stream/broken"):
                with suppress(http.client.HTTPException, ConnectionError):
                    shop.request(path)
            wait_until(lambda: "the body failed" in shop.log and "division by zero" in shop.log)
        return answers, sorted(re.findall(r'^ *File ".*', shop.log, re.MULTILINE))

    bare, watched = observe(run=False), observe(run=True)

    assert bare[0][0][0] == 200
    assert bare[1]
    assert watched == bare


def test_a_function_that_is_hooked_in_place_keeps_its_signature_source_and_traceback():
    divisor, calls = 0, []

    def divide(first: int, /, second=2, *rest, scale=1, **options) -> float:
        return (first + second) * scale / (divisor + len(rest) + len(options))

    def observe():
        with pytest.raises(ZeroDivisionError) as raised:
            divide(1)
        frames = traceback.format_tb(raised.tb)
        return divide(1, 3, 0, scale=2, more=0), inspect.signature(divide), inspect.getsource(divide), frames

    def make_hook(call):
        return eval("lambda *args, **kwargs: note(args) or call(*args, **kwargs)", {**hook_globals, "call": call})

    hook_globals, before = {"__name__": "poolwatch.example", "note": calls.append}, observe()
    patch_in_place(divide, make_hook)

    assert observe() == before
    assert calls == [(1, 2), (1, 3, 0)]
