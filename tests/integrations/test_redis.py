"""What redis-py's pools do beyond the shared contract."""

import asyncio
import gc
import inspect
from concurrent.futures import ThreadPoolExecutor

import kombu
import pytest
import redis

from tests.library.watcher import Watcher
from tests.servers.processes import free_port, wait_until
from tests.servers.redis import redis_server


@pytest.fixture(scope="module")
def url():
    with redis_server() as server:
        yield server.url


@pytest.fixture
def watcher():
    return Watcher()


def test_leaked_subscriptions_have_no_age_until_they_crowd_the_pool_and_then_name_their_line(url, watcher):
    async def leak():
        client, kept = watcher.watch(redis.asyncio.from_url(url, max_connections=4)), []
        for ages in (False, False, True, True):
            kept.append(client.pubsub())
            await kept[-1].subscribe("replies")
            line = inspect.currentframe().f_lineno - 1
            (pool,) = watcher.snapshot().connection_pools
            assert (pool.in_use, pool.oldest_checkout_at is not None) == (len(kept), ages)
        with pytest.raises(redis.ConnectionError):
            await client.ping()
        checkouts = wait_until(lambda: watcher.snapshot().connection_pools[0].checkouts)
        assert {one.site for one in checkouts} == {f"{__file__}:{line}"}
        for subscription in kept:
            await subscription.aclose()
        watcher.expect("connection_pool", in_use=0, acquire_timeouts_total=1)

    asyncio.run(leak())


def test_what_rightly_keeps_a_connection_has_no_age_but_a_stuck_command_has(url, watcher):
    client = watcher.watch(redis.from_url(url, socket_timeout=60))
    dedicated = redis.Redis(connection_pool=client.connection_pool, single_connection_client=True)
    with ThreadPoolExecutor(2) as threads, client.pubsub() as subscription, client.monitor():
        subscription.subscribe("news")
        threads.submit(client.blpop, "jobs")
        watcher.expect("connection_pool", in_use=4, oldest_checkout_seconds=0)

        dedicated.client_pause(60_000, all=False)
        threads.submit(client.set, "key", 1)
        wait_until(lambda: watcher.value("connection_pool_oldest_checkout_seconds") > 0.1)
        dedicated.client_unpause()
        dedicated.rpush("jobs", 1)
    watcher.expect("connection_pool", in_use=1, oldest_checkout_seconds=0)


def test_the_connection_that_celerys_transport_keeps_has_no_age(url, watcher):
    with kombu.Connection(url) as broker, broker.SimpleQueue("tasks") as queue:
        watcher.watch(queue.channel.async_pool)
        queue.put("task")
        queue.get(timeout=30).ack()
        wait_until(lambda: watcher.snapshot().connection_pools[0].checkouts)
        watcher.expect("connection_pool", in_use=1, oldest_checkout_seconds=0)


def test_a_server_that_is_down_is_no_timeout_and_a_huge_maximum_is_none(watcher):
    pool = watcher.watch(redis.ConnectionPool(host="127.0.0.1", port=free_port(), max_connections=2**31))
    with pytest.raises(redis.ConnectionError):
        pool.get_connection()
    watcher.expect("connection_pool", acquire_timeouts_total=0, in_use=0, idle=0, max=None, connections_opened_total=0)


def test_each_reconnection_counts_and_a_pool_that_is_reset_forgets_its_checkouts(url, watcher):
    client = watcher.watch(redis.from_url(url))
    for _ in range(3):
        client.connection_pool.disconnect()
        client.ping()
    watcher.expect("connection_pool", connections_opened_total=3, connections_closed_total=2, idle=1)

    client.connection_pool.get_connection()
    client.connection_pool.reset()
    gc.collect()
    watcher.expect("connection_pool", in_use=0, oldest_checkout_seconds=0)
