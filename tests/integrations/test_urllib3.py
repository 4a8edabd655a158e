"""What urllib3's pools do beyond the shared contract, alone and under Requests and boto3."""

import gc
import queue
import socket
import ssl
import weakref
from concurrent.futures import ThreadPoolExecutor

import boto3
import botocore.config
import pytest
import requests
import trustme
import urllib3

from tests.library.connection_pools import web_server
from tests.library.watcher import Watcher
from tests.run.services import script
from tests.servers.processes import free_port, wait_until


@pytest.fixture(scope="module")
def url():
    with web_server() as url:
        yield url


@pytest.fixture
def watcher():
    return Watcher()


def session_with(**options):
    session = requests.Session()
    session.trust_env = False
    session.mount("http://", requests.adapters.HTTPAdapter(**options))
    return session


def test_a_pool_that_does_not_block_counts_what_it_discards(url, watcher):
    session = watcher.watch(session_with(pool_maxsize=2))
    responses = [session.get(url, stream=True) for _ in range(5)]
    watcher.expect("connection_pool", in_use=5, max=None, utilization_ratio=None, oldest_checkout_seconds=0)

    assert all(response.content for response in responses)
    counts = {"connections_opened_total": 5, "connections_closed_total": 3, "connections_discarded_total": 3}
    watcher.expect("connection_pool", in_use=0, idle=2, saturated_seconds_total=0, **counts)


@pytest.mark.parametrize("block", [True, False])
@pytest.mark.parametrize("closed", [True, False], ids=["closed", "dropped"])
def test_a_response_that_is_never_released_loses_its_slot_only_where_the_pool_blocks(block, closed, url, watcher):
    manager = watcher.watch(urllib3.PoolManager(maxsize=4, block=block))
    response = manager.request("GET", url, preload_content=False)
    if closed:
        response.close()
    else:
        connection = weakref.ref(response.connection)
        del response
        assert connection() is None

    (pool,) = watcher.snapshot().connection_pools
    assert (pool.in_use, pool.oldest_checkout_at is not None, pool.closed) == (int(block), block, 1)
    if block:
        (lost,) = wait_until(lambda: watcher.snapshot().connection_pools[0].checkouts)
        assert lost.site.startswith(__file__)


def test_one_full_host_is_a_full_pool_until_the_manager_drops_it(url, watcher):
    manager = watcher.watch(urllib3.PoolManager(maxsize=1, block=True))
    manager.connection_from_host("127.0.0.1", free_port())
    manager.request("GET", url, preload_content=False)
    watcher.expect("connection_pool", in_use=1, max=2, utilization_ratio=1)
    wait_until(lambda: watcher.value("connection_pool_saturated_seconds_total") > 0.05)

    manager.clear()
    manager.request("GET", url)
    watcher.expect("connection_pool", in_use=0, max=1, utilization_ratio=0, oldest_checkout_seconds=0)


def test_a_request_with_no_answer_ages_and_each_failed_try_gives_its_slot_back(watcher):
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor(1) as thread:
        pool = watcher.watch(urllib3.HTTPConnectionPool(*silent.getsockname(), retries=2, timeout=60))
        request = thread.submit(pool.request, "GET", "/")
        wait_until(lambda: watcher.value("connection_pool_oldest_checkout_seconds") > 0.1)
        silent.close()
        assert isinstance(request.exception(), urllib3.exceptions.MaxRetryError)
    watcher.expect("connection_pool", in_use=0, hold_seconds_count=3, acquire_timeouts_total=0)


def test_a_stream_is_in_use_after_its_session_has_gone(url, watcher):
    response = watcher.watch(session_with()).get(url, stream=True)
    gc.collect()
    watcher.expect("connection_pool", in_use=1)
    del response
    watcher.expect("connection_pool", in_use=None, connections_closed_total=1)


def test_a_sessions_proxy_is_watched_with_it(url, watcher):
    session = watcher.watch(session_with())
    session.get(url, proxies={"http": url})
    watcher.expect("connection_pool", hold_seconds_count=1, idle=1)


def test_each_tls_connection_counts_once_from_its_opening_to_its_closing(watcher):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with web_server(context) as url:
        manager = watcher.watch(urllib3.PoolManager(ca_cert_data=authority.cert_pem.bytes().decode()))
        for headers in ({}, {}, {"Connection": "close"}, {}):
            manager.request("GET", f"{url}small", headers=headers)
    watcher.expect("connection_pool", connections_opened_total=2, connections_closed_total=1, idle=1)


def test_a_pool_whose_queue_cannot_be_read_works_and_shows_no_gauge(url, watcher):
    class Pool(urllib3.HTTPConnectionPool):
        def _new_pool_queue(self, maxsize):
            return queue.SimpleQueue()

    manager = watcher.watch(urllib3.PoolManager())
    manager.pool_classes_by_scheme = {"http": Pool}
    assert manager.request("GET", url).status == 200
    assert watcher.value("connection_pool_in_use") is None


def test_under_gevent_greenlets_show_as_waiters(url, tmp_path):
    source = f"""
        from gevent import monkey, spawn, sleep; monkey.patch_all()
        import urllib3
        manager = urllib3.PoolManager(block=True)
        for _ in range(4):
            spawn(manager.request, "GET", "{url}", preload_content=False)
        sleep(600)
    """
    with script(tmp_path, source) as program:
        seen = program.scrape_until(lambda seen: seen.value("connection_pool_waiters") == 3)
    assert seen.value("connection_pool_utilization_ratio") == 1


def test_a_boto3_client_shows_its_streams_and_what_it_discards(url, watcher, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    config = botocore.config.Config(max_pool_connections=1, proxies={})
    client = watcher.watch(
        boto3.Session("made", "up", region_name="none").client("s3", endpoint_url=url, config=config)
    )
    bodies = [client.get_object(Bucket="shop", Key="file")["Body"] for _ in range(3)]
    checkouts = wait_until(lambda: watcher.snapshot().connection_pools[0].checkouts)
    assert all(one.site.startswith(__file__) for one in checkouts)

    assert [body.read() for body in bodies] == [bytes(2)] * 3
    watcher.expect("connection_pool", in_use=0, idle=1, connections_discarded_total=2)


def test_pools_made_for_each_call_or_host_fold_under_a_line_and_do_not_pile_up(url, tmp_path):
    source = f"""
        import time, requests, urllib3
        from poolwatch.runtime.process import PROCESS
        manager = urllib3.PoolManager()
        for port in range(1, 301):
            requests.get("{url}small")
            manager.connection_from_host("127.0.0.1", port)
        urllib3.request("GET", "{url}small")
        reported = list(PROCESS.registry._trackers)
        print(len(PROCESS.trackers), sum(hasattr(one, "holds") for one in reported), flush=True)
        time.sleep(600)
    """
    with script(tmp_path, source, NO_PROXY="*") as program:
        seen = program.scrape_until(lambda seen: seen.value("connection_pool_hold_seconds_count", pool="urllib3"))
        bound, reported = map(int, wait_until(lambda: program.log.endswith("\n") and program.log.split()))

    assert bound < 50
    assert reported == 3
    requests_by_pool = {one.labels["pool"]: one.value for one in seen.series("connection_pool_hold_seconds_count")}
    assert requests_by_pool == {"program:3": 0, "program:5": 300, "urllib3": 1}
    assert "127.0.0.1" not in seen.text
