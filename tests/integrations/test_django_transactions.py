"""When a transaction of Django's begins and ends, through `watch`."""

import gc
import socket
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.core.cache import cache
from django.db import DatabaseError, connections, transaction
from django.utils.connection import ConnectionProxy

import poolwatch
from tests.library.connection_pools import django_alias, django_settings
from tests.library.watcher import Watcher


@pytest.fixture
def watcher():
    return Watcher()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "db"}
    return django_settings(request.getfixturevalue("postgresql").app_url)


@pytest.fixture
def alias(database, watcher):
    alias = django_alias(database)
    watcher.watch(ConnectionProxy(connections, alias))
    yield alias
    connections[alias].close()


def query(alias, statement="SELECT 1"):
    with connections[alias].cursor() as cursor:
        cursor.execute(statement)


def counts(watcher):
    """In use, idle, and transactions that have ended."""
    return tuple(watcher.values("connection_pool", "in_use", "idle", "hold_seconds_count").values())


def test_nested_blocks_are_one_transaction_which_ends_before_its_commit_hooks(alias, watcher):
    query(alias)
    assert counts(watcher) == (0, 1, 0)
    in_hook = []
    with transaction.atomic(alias):
        transaction.on_commit(lambda: in_hook.append(counts(watcher)), alias)
        with suppress(DatabaseError), transaction.atomic(alias):
            query(alias, "nonsense")
        with pytest.raises(transaction.TransactionManagementError):
            transaction.commit(alias)
        assert counts(watcher) == (1, 0, 0)
    assert in_hook == [(0, 1, 1)]

    with suppress(DatabaseError), transaction.atomic(alias):
        query(alias, "nonsense")
    assert counts(watcher) == (0, 1, 2)


def test_with_autocommit_off_it_lasts_from_a_statement_to_the_commit_or_rollback(database, watcher):
    alias = django_alias({**database, "AUTOCOMMIT": False})
    watcher.watch(connections[alias]).ensure_connection()
    assert counts(watcher) == (0, 1, 0)
    for ended, end in enumerate((transaction.commit, transaction.rollback)):
        with transaction.atomic(alias):
            query(alias)
        assert counts(watcher) == (1, 0, ended)
        end(alias)
        assert counts(watcher) == (0, 1, ended + 1)
    connections[alias].close()


def test_turning_autocommit_back_on_ends_it(watcher):
    alias = django_alias({"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"})
    watcher.watch(connections[alias]).set_autocommit(False)
    query(alias)
    assert counts(watcher) == (1, 0, 0)
    transaction.set_autocommit(True, alias)
    connections[alias].close()  # Django keeps a database in memory open.
    assert counts(watcher) == (0, 1, 1)


def test_closing_ends_it_and_each_reopening_counts(alias, watcher):
    for _ in range(3):
        with transaction.atomic(alias):
            connections[alias].close()
            assert counts(watcher)[:2] == (0, 0)
    watcher.expect("connection_pool", connections_opened_total=3, connections_closed_total=3, hold_seconds_count=3)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_thread_that_ends_in_a_transaction_still_loses_its_connection(alias, watcher):
    def abandon():
        transaction.set_autocommit(False, alias)
        query(alias)
        assert counts(watcher) == (1, 0, 0)
        return weakref.ref(connections[alias])

    with ThreadPoolExecutor(1) as thread:
        wrapper = thread.submit(abandon).result()
    gc.collect()

    assert wrapper() is None
    watcher.expect("connection_pool", in_use=0, idle=0, oldest_checkout_seconds=0, connections_closed_total=1)


def test_a_server_that_does_not_answer_has_a_waiter(watcher):
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as thread:
        alias = django_alias(django_settings(f"postgresql://app:none@127.0.0.1:{silent.getsockname()[1]}/shop"))
        watcher.watch(connections[alias])
        connecting = thread.submit(query, alias)
        watcher.expect("connection_pool", waiters=1, idle=0)
        silent.close()
        assert isinstance(connecting.exception(), DatabaseError)
    watcher.expect("connection_pool", waiters=0, connections_opened_total=0)


def test_watching_an_alias_with_the_pool_option_watches_that_pool(postgresql, watcher):
    alias = django_alias(django_settings(postgresql.app_url, OPTIONS={"pool": {"min_size": 1, "max_size": 3}}))
    watcher.watch(connections[alias])
    with transaction.atomic(alias):
        watcher.expect("connection_pool", in_use=1, max=3, acquire_seconds_count=1)
    connections[alias].close()
    connections[alias].close_pool()


def test_the_cache_is_refused(alias, watcher):
    with pytest.raises(poolwatch.UnsupportedPoolError, match="only those to a database"):
        watcher.watch(cache)
