"""What every connection-pool adapter must do, against the real library and a real server."""

import inspect
import re
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import pytest

from tests.library import connection_pools
from tests.library.connection_pools import POOLS, UNLIMITED_POOLS, own_pool, web_server
from tests.library.executors import loop_in_thread
from tests.servers.processes import wait_until
from tests.servers.redis import redis_server

RISING = ("oldest_checkout_seconds", "busy_seconds_total", "saturated_seconds_total")


@pytest.fixture(scope="module")
def web():
    with web_server() as url:
        yield url


@pytest.fixture(scope="module")
def redis():
    with redis_server() as server:
        yield server


@pytest.fixture
def start():
    """Begins a plain or async call, and gives its future."""
    with loop_in_thread() as run:
        threads = ThreadPoolExecutor(8)
        yield lambda call, *args: run(call(*args)) if inspect.iscoroutinefunction(call) else threads.submit(call, *args)
        threads.shutdown(wait=False)


@pytest.fixture
def pool(request, watcher, start):
    if request.param is own_pool:
        return own_pool(watcher.registry)
    return start(request.param, watcher.watch, request.getfixturevalue).result()


@pytest.mark.parametrize("pool", [*POOLS, own_pool], indirect=True)
def test_exhaustion_shows_while_it_lasts_and_clears_after(pool, watcher, start):
    held = [start(pool.acquire).result() for _ in range(2)]
    watcher.expect("connection_pool", in_use=2, idle=0, max=2, utilization_ratio=1, waiters=0, acquire_seconds_count=2)

    assert start(pool.time_out).exception()
    watcher.expect("connection_pool", acquire_timeouts_total=1, waiters=0, acquire_seconds_count=3)

    waiters, rising = (3, ("oldest_waiter_seconds", *RISING)) if pool.waits else (0, RISING)
    waiting = {start(pool.acquire) for _ in range(waiters)}
    watcher.expect("connection_pool", waiters=waiters, in_use=2)
    before = watcher.values("connection_pool", *rising)
    wait_until(
        lambda: all(now > before[name] + 0.2 for name, now in watcher.values("connection_pool", *rising).items())
    )

    while waiting:
        assert watcher.value("connection_pool_oldest_waiter_seconds") > 0.2, "losing a race does not restart a wait"
        start(pool.release, held.pop()).result()
        served, waiting = wait(waiting, 30, FIRST_COMPLETED)
        held += [future.result() for future in served]
        watcher.expect("connection_pool", waiters=len(waiting), in_use=2)
    for connection in held:
        start(pool.release, connection).result()
    watcher.expect(
        "connection_pool",
        in_use=0,
        utilization_ratio=0,
        oldest_waiter_seconds=0,
        oldest_checkout_seconds=0,
        acquire_seconds_count=3 + waiters,
        hold_seconds_count=2 + waiters,
        acquire_timeouts_total=1,
    )
    stock = watcher.values("connection_pool", "connections_opened_total", "connections_closed_total", "idle")
    assert stock["connections_opened_total"] - stock["connections_closed_total"] == stock["idle"] > 0

    start(pool.close).result()
    watcher.expect("connection_pool", connections_closed_total=stock["connections_opened_total"])


@pytest.mark.parametrize("pool", UNLIMITED_POOLS, indirect=True)
def test_a_pool_with_no_maximum_never_reads_as_full(pool, watcher, start):
    held = [start(pool.acquire).result() for _ in range(5)]
    unlimited = {"max": None, "utilization_ratio": None, "saturated_seconds_total": 0, "waiters": 0}
    watcher.expect("connection_pool", in_use=5, idle=0, connections_opened_total=5, **unlimited)

    for connection in held:
        start(pool.release, connection).result()
    start(pool.close).result()
    watcher.expect("connection_pool", hold_seconds_count=5, connections_closed_total=5, acquire_timeouts_total=0)


@pytest.mark.parametrize("pool", [*POOLS, *UNLIMITED_POOLS, own_pool], indirect=True)
def test_a_held_connection_names_its_call_site_and_server_session(pool, watcher, start):
    connection = start(pool.acquire).result()
    (checkout,) = wait_until(lambda: watcher.snapshot().connection_pools[0].checkouts)

    path, _, line = checkout.site.rpartition(":")
    assert path == connection_pools.__file__
    source = inspect.getsourcelines(connection_pools)[0][int(line) - 1]
    assert re.search(r"\.(connect|connection|acquire|getconn|get_connection|get|send|request|execute)\(", source)
    if pool.session_id:
        assert checkout.session.id == start(pool.session_id, connection).result()
        assert checkout.session.address.startswith("127.0.0.1:")
    else:
        assert checkout.session is None
    start(pool.release, connection).result()
    start(pool.close).result()
