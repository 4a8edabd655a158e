"""An unmodified Django site on real servers, under `run`."""

import json
import linecache
import sys
from contextlib import closing

import pytest

from poolwatch.prefork.store import Store
from tests.library.connection_pools import django_settings
from tests.run.services import service, state_directories
from tests.servers.processes import wait_until
from tests.servers.programs import python_with_mysqlclient

SITE = "tests.integrations.django_site"


def on_gunicorn(python=sys.executable):
    return lambda port: [python, "-m", "gunicorn", "--no-control-socket", f"--bind=127.0.0.1:{port}", f"{SITE}:app"]


def on_uvicorn(port):
    return [sys.executable, "-m", "uvicorn", "--lifespan=off", f"--port={port}", f"{SITE}:asgi_app"]


def hold(site, path):
    """The pool's name, the line and the session that `run` shows while a view waits; then the session's true id."""
    with closing(site.send(path)) as request:
        store = Store(str(*state_directories(site.folder)))
        (pool,) = wait_until(lambda: [one for one in store.snapshot().connection_pools if one.checkouts])
        site.release("gate")
        session_id = int(request.getresponse().read())
    (site.folder / "gate").unlink()
    site.scrape_until(lambda seen: seen.value("connection_pool_in_use") == 0)
    (checkout,) = pool.checkouts
    file, _, line = checkout.site.rpartition(":")
    assert (pool.in_use, checkout.session.id) == (1, session_id)
    return pool.name, linecache.getline(file, int(line)).strip(), checkout.session.address


@pytest.mark.parametrize("driver", ["mysqlclient", "psycopg2"])
def test_a_held_transaction_has_the_views_line_and_the_servers_session(driver, request, tmp_path):
    server = request.getfixturevalue("mysql" if driver == "mysqlclient" else "postgresql")
    python = python_with_mysqlclient(tmp_path) if driver == "mysqlclient" else sys.executable
    database = json.dumps(django_settings(server.app_url))
    with service(on_gunicorn(python), tmp_path, DATABASE=database, DRIVER=driver) as site:
        assert hold(site, "/block") == ("django-default", "with transaction.atomic():", f"127.0.0.1:{server.port}")
        seen = site.scrape_until(lambda seen: seen.value("connection_pool_connections_closed_total") == 1)

    assert seen.value("connection_pool_connections_opened_total") == 1
    assert seen.value("connection_pool_hold_seconds_count") == 1
    assert not seen.series("connection_pool_max") + seen.series("connection_pool_utilization_ratio")
    assert "poolwatch:" not in site.log


@pytest.mark.parametrize("server", [on_gunicorn(), on_uvicorn], ids=["wsgi", "asgi"])
def test_with_atomic_requests_the_line_is_the_first_statements_and_not_a_middlewares(server, postgresql, tmp_path):
    database = json.dumps(django_settings(postgresql.app_url, ATOMIC_REQUESTS=True))
    with service(server, tmp_path, DATABASE=database) as site:
        assert hold(site, "/plain")[1].startswith("cursor.execute(")
        assert site.scrape().value("connection_pool_hold_seconds_count") == 1, "a view with no statement holds nothing"


def test_the_pool_option_is_counted_once_as_the_pool_that_it_is(postgresql, tmp_path):
    database = json.dumps(django_settings(postgresql.app_url, OPTIONS={"pool": {"min_size": 1, "max_size": 3}}))
    with service(on_gunicorn(), tmp_path, DATABASE=database) as site:
        assert hold(site, "/block")[:2] == ("postgres", "with transaction.atomic():")
        assert site.scrape().value("connection_pool_max") == 3


def test_connections_that_asgi_strands_show_as_idle_and_regex_routes_by_their_view(postgresql, tmp_path):
    database = json.dumps(django_settings(postgresql.app_url, CONN_MAX_AGE=600))
    with service(on_uvicorn, tmp_path, DATABASE=database) as site:
        for path in ("/health/", "/about/team/"):
            site.request(path)
        sessions = {int(site.request("/en/session")[1]) for _ in range(5)}
        seen = site.scrape_until(lambda seen: seen.value("connection_pool_idle") == 5)
        assert sessions <= {pid for (pid,) in postgresql.execute("SELECT pid FROM pg_stat_activity")}

    assert (seen.value("connection_pool_in_use"), seen.value("connection_pool_connections_closed_total")) == (0, 0)
    operations = {one.labels["operation"] for one in seen.series("operation_duration_seconds_count")}
    assert operations - {"unrouted"} == {"GET /", "GET /health/", "GET page", f"GET {SITE}.<lambda>"}
