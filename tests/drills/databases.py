"""Scenes with no application: a database, its clients, and `poolwatch serve`."""

from tests.drills.programs import Staged
from tests.servers.exporter import exporter
from tests.servers.pgbouncer import pgbouncer
from tests.servers.postgresql import standby_of
from tests.staging import mysql, postgresql, replicas
from tests.staging.pgbouncer import PooledStage


def _watched(stack, **urls):
    return [stack.enter_context(exporter(*(f"--db={name}={url}" for name, url in urls.items()))).url]


def contended(scene, **options):
    """One of the scenes of tests/staging/contention.py, on MySQL."""

    def stage(stack, server):
        shop = stack.enter_context(mysql.staged(server, "shop"))
        return Staged([], lambda: stack.enter_context(scene(shop, **options)), _watched(stack, main=server.monitor_url))

    return stage


def lock_behind_a_pooler(stack, server):
    """Four sessions wait for the lock, and 57 clients for them."""
    shop, facts = stack.enter_context(postgresql.staged(server)), {}
    pooled = PooledStage(shop, stack.enter_context(pgbouncer(server, 4)))
    stack.callback(lambda: [client.close() for client in pooled.clients])

    def begin():
        facts["root"] = shop.session("BEGIN", "LOCK orders")
        pooled.crowd(4 + 57, queued=57)

    exporters = _watched(stack, main=shop.monitor_url, bouncer=pooled.pooler.monitor_url)
    return Staged([], begin, exporters, facts.copy, server.execute)


def frozen_standby(stack, server):
    primary, facts = stack.enter_context(postgresql.staged(server)), {}
    standby = stack.enter_context(replicas.replicated(primary, stack.enter_context(standby_of(server))))
    exporters = _watched(stack, standby=standby.monitor_url)
    return Staged([], lambda: facts.update(root=replicas.frozen_replay(primary, standby)), exporters, facts.copy)
