"""What waits in a Celery worker's broker, on a real Redis and a real RabbitMQ."""

import time
from contextlib import ExitStack, closing
from functools import cache, partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kombu import Connection, Queue
from redis import Redis

from poolwatch.integrations.kombu.amqp import AmqpReader
from poolwatch.integrations.kombu.readings import Arrivals, QueueError
from poolwatch.integrations.kombu.redis import RedisReader
from tests.integrations.celery_staging import (
    PREFETCHED,
    SLOTS,
    celery_worker,
    stage_backlog,
    stage_healthy,
    stage_hung_tasks,
    stage_subtask_deadlock,
)
from tests.servers.processes import free_port, running, wait_until
from tests.servers.programs import require
from tests.servers.proxy import dead_port, proxy_to
from tests.servers.rabbitmq import rabbitmq_server
from tests.servers.redis import redis_server

slow = partial(pytest.param, marks=pytest.mark.slow)
LATER, EARLIER = "2999-01-01T00:00:00+00:00", "2001-01-01T00:00:00+00:00"


@pytest.fixture(scope="module")
def servers():
    starters = {"redis": redis_server, "rabbitmq": rabbitmq_server}
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(starters[name]()))


def broker(worker, seen, name):
    return seen.value(f"broker_{name}", queue=worker.queue)


def until(worker, name, condition):
    return worker.scrape_until(lambda seen: condition(broker(worker, seen, name)))


class Line:
    """A queue, a consumer that takes from it only when told to, and poolwatch's reader."""

    def __init__(self, connection, name, reader):
        self.connection, self.name, self.queue = connection, name, Queue(name)
        self.received = []
        self.consumer = connection.Consumer([self.queue], on_message=self.received.append)
        self.reader = reader(self.consumer)
        self.producer = connection.Producer()

    def send(self, count, body="", **options):
        for _ in range(count):
            self.producer.publish(body, routing_key=self.name, **options)

    def take(self, count):
        """For good: they stay unacknowledged."""
        self.consumer.channel.basic_qos(0, total := len(self.received) + count, True)
        self.consumer.consume()
        while len(self.received) < total:
            self.connection.drain_events(timeout=30)

    def read(self):
        return self.reader.read(self.name)


@pytest.fixture
def line(servers, request):
    with ExitStack() as stack:

        def make(server, **options):
            options = {"confirm_publish": True, **options}
            connection = stack.enter_context(Connection(servers(server).url, transport_options=options))
            made = Line(connection, request.node.name, RedisReader if server == "redis" else AmqpReader)
            stack.enter_context(closing(made.reader))
            return made

        yield make


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(0, 2)), max_size=30))
def test_a_message_is_never_dated_before_it_came_and_exactly_with_exact_counts(steps):
    exact, inexact, queue = Arrivals(), Arrivals(), []
    for now, (arrived, taken, overcount) in enumerate(steps):
        queue = (queue + [now] * arrived)[taken:]
        exact.record(now, len(queue), arrived)
        inexact.record(now, len(queue), arrived + overcount)
        for newer, came in enumerate(reversed(queue)):
            assert came == exact.first_seen(newer) <= inexact.first_seen(newer)


@pytest.mark.parametrize("server", ["redis", "rabbitmq"])
def test_the_age_is_that_of_the_oldest_message_that_is_left(server, line):
    queue = line(server)
    assert (queue.read().queued, queue.read().oldest_at) == (0, None)
    before = time.monotonic()
    queue.send(5)
    first = queue.read()
    between = time.monotonic()
    queue.send(5)
    second = queue.read()
    after = time.monotonic()
    assert (first.queued, second.queued, second.oldest_at) == (5, 10, first.oldest_at)
    assert before < first.oldest_at < between
    assert first.age_is_lower_bound

    queue.take(4)
    assert (queue.read().queued, queue.read().oldest_at) == (6, first.oldest_at)
    queue.take(1)
    queue.send(1)  # The size is as it was, but the first five have gone.
    assert queue.read().queued == 6
    assert between < queue.read().oldest_at < after


def test_rabbitmq_gives_no_age_where_another_consumer_may_have_taken_the_oldest(line):
    ours, theirs = line("rabbitmq"), line("rabbitmq")
    ours.send(5)
    ours.take(1)
    assert ours.read().oldest_at
    theirs.take(1)
    assert (ours.read().queued, ours.read().oldest_at) == (3, None)


def test_rabbitmq_does_not_call_it_a_backlog_behind_a_task_that_is_not_yet_due(line):
    queue = line("rabbitmq")
    queue.send(1, headers={"eta": LATER})
    queue.take(1)
    assert queue.read().queued == 0
    queue.send(5, headers={"eta": EARLIER})
    with pytest.raises(QueueError, match="not yet due"):
        queue.read()
    queue.take(1)
    assert queue.read().queued == 4


def test_a_queue_that_rabbitmq_lacks_is_not_made_and_the_others_are_still_read(line):
    queue = line("rabbitmq")
    queue.send(2)
    for _ in range(2):
        with pytest.raises(QueueError, match="NotFound"):
            queue.reader.read("missing")
    assert queue.read().queued == 2


def test_redis_priorities_under_a_prefix_add_up_and_nothing_is_written(line, servers):
    queue = line("redis", global_keyprefix="shop:", sep=":", priority_steps=list(range(10)))
    for priority in (0, 1, 5, 9):
        queue.send(2, priority=priority)
    with Redis.from_url(servers("redis").url) as admin:
        assert len(admin.keys(f"shop:{queue.name}*")) == 4
        changes = admin.info()["rdb_changes_since_last_save"]
        assert queue.read().queued == 8
        assert admin.info()["rdb_changes_since_last_save"] == changes > 0


def test_redis_leaves_out_what_is_not_yet_due(line):
    queue = line("redis")
    queue.send(2000, headers={"eta": LATER})
    assert (queue.read().queued, queue.read().oldest_at) == (0, None)
    queue.consumer.purge()
    queue.send(30, headers={"eta": LATER})
    assert queue.read().queued == 0

    before = time.monotonic()
    queue.send(3)
    queue.send(2, headers={"eta": EARLIER})
    queue.send(1, headers={"eta": "no date"})
    assert queue.read().queued == 6
    assert queue.read().oldest_at > before


def test_redis_uses_a_messages_own_time(line):
    queue = line("redis")
    queue.send(1, timestamp=int(time.time()) - 600)
    reading = queue.read()
    assert 600 <= time.monotonic() - reading.oldest_at < 660
    assert not reading.age_is_lower_bound


@pytest.mark.parametrize(("count", "size"), [(3000, 500), (20, 300_000)])
def test_redis_is_asked_for_a_bounded_sample(count, size, line):
    queue = line("redis")
    queue.send(count, "x" * size)
    reading = queue.read()
    assert reading.queued == count
    assert 0 < reading.bytes_read < 500_000


@pytest.mark.parametrize(
    ("server", "pool"),
    [
        ("redis", "prefork"),
        ("rabbitmq", "prefork"),
        slow("rabbitmq", "threads"),
        slow("rabbitmq", "gevent"),
        slow("rabbitmq", "solo"),
    ],
)
def test_a_hung_workers_backlog_shows_and_every_task_still_runs_once(server, pool, servers, tmp_path):
    slots = 1 if pool == "solo" else SLOTS
    with celery_worker(tmp_path, servers(server).url, pool=pool) as worker:
        worker.send_tasks(1, "work")
        worker.until(tasks_submitted_total=1, workers_busy=0)
        healthy = until(worker, "queue_size", lambda size: size == 0)
        assert (broker(worker, healthy, "oldest_queued_seconds"), broker(worker, healthy, "unreadable")) == (0, 0)

        began = time.monotonic()
        worker.send_tasks(slots, "hang")
        worker.until(workers_busy=slots)
        worker.send_tasks(100, "work")
        # RabbitMQ sends a worker its prefetch count, whether or not the worker reads them.
        least = 100 - PREFETCHED
        until(worker, "queue_size", lambda size: size == least if pool == "prefork" else least <= size <= 100)
        seen = until(worker, "oldest_queued_seconds", lambda age: age > 1)
        assert broker(worker, seen, "oldest_queued_seconds") < time.monotonic() - began
        assert seen.value("executor_stalled_seconds", pool="celery") > 1

        worker.release("hang")
        worker.until(tasks_submitted_total=101 + slots, workers_busy=0, queue_size=0)
        assert worker.scrape().value("operation_max_repeats", operation="work") == 1
        assert "poolwatch:" not in worker.log


@pytest.mark.slow
@pytest.mark.parametrize("server", ["redis", "rabbitmq"])
def test_a_backlog_that_moves_keeps_ageing_beside_a_worker_that_keeps_up(server, servers, tmp_path):
    (tmp_path / "control").mkdir()
    url = servers(server).url
    with celery_worker(tmp_path, url) as worker, celery_worker(tmp_path / "control", url) as control:
        for one in (worker, control):
            until(one, "unreadable", lambda value: value == 0)
        stage_backlog(worker)
        stage_healthy(control)
        seen = until(worker, "oldest_queued_seconds", lambda age: age > 16)
        assert broker(worker, seen, "queue_size") > 900
        assert seen.value("executor_stalled_seconds", pool="celery") < 10
        assert broker(control, control.scrape(), "queue_size") == 0


@pytest.mark.slow
@pytest.mark.parametrize(("pool", "is_proven"), [("prefork", True), ("gevent", False), ("solo", False)])
def test_subtasks_that_rabbitmq_has_sent_ahead_still_count(pool, is_proven, servers, tmp_path):
    with celery_worker(tmp_path, servers("rabbitmq").url, pool=pool, results=servers("redis").url) as worker:
        if pool == "solo":
            worker.send_tasks(1, "parent")
        else:
            stage_subtask_deadlock(worker)
        worker.until(workers_with_queued_children=1 if pool == "solo" else SLOTS, deadlocked=is_proven)
        worker.scrape_until(lambda seen: seen.value("executor_stalled_seconds", pool="celery") > 1)


def test_a_broker_that_refuses_only_poolwatch_is_unreadable_and_the_worker_goes_on(tmp_path):
    with redis_server("--requirepass", "hunter2") as redis, Redis(port=redis.port, password="hunter2") as admin:
        admin.execute_command("ACL", "SETUSER", "default", "-lpos")
        with celery_worker(tmp_path, redis.url.replace("//", "//:hunter2@")) as worker:
            stage_hung_tasks(worker)
            until(worker, "unreadable", lambda value: value == 1)
            worker.release("hang")
            seen = worker.until(tasks_submitted_total=SLOTS + PREFETCHED + 20, workers_busy=0)
            assert "hunter2" not in seen.text + worker.log


@pytest.mark.parametrize("url", ["redis://127.0.0.1:{}/0", slow("amqp://127.0.0.1:{}//"), slow("memory://")])
def test_a_broker_that_is_absent_or_unknown_is_unreadable_and_not_empty(url, tmp_path):
    with dead_port() as port, celery_worker(tmp_path, url.format(port)) as worker:
        seen = until(worker, "unreadable", lambda value: value == 1)
        assert (broker(worker, seen, "queue_size"), broker(worker, seen, "oldest_queued_seconds")) == (None, None)
        worker.until(workers_max=SLOTS)


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["prefork", "gevent"])
@pytest.mark.parametrize("server", ["redis", "rabbitmq"])
def test_a_silent_broker_holds_up_no_task_and_is_read_again_when_it_answers(server, pool, servers, tmp_path):
    real = servers(server)
    with (
        proxy_to(real.port) as proxy,
        celery_worker(
            tmp_path, real.url.replace(f"127.0.0.1:{real.port}", f"localhost:{proxy.port}"), pool=pool
        ) as worker,
    ):
        worker.send_tasks(1, "hang")
        worker.until(workers_busy=1)
        until(worker, "unreadable", lambda value: value == 0)
        proxy.silent = True
        seen = until(worker, "unreadable", lambda value: value == 1)
        assert broker(worker, seen, "queue_size") is None
        worker.release("hang")
        worker.scrape_until(lambda seen: seen.value("operation_finished_total", operation="hang", outcome="ok") == 1)
        proxy.silent = False
        until(worker, "queue_size", lambda size: size == 0)


@pytest.mark.slow
def test_queues_come_and_go_with_the_workers_consumers(servers, tmp_path):
    with celery_worker(tmp_path, servers("rabbitmq").url, worker_direct=True) as worker:

        def until_queues(*names):
            worker.scrape_until(
                lambda seen: {one.labels["queue"] for one in seen.series("broker_queue_size")} == {*names}
            )

        until_queues(worker.queue, "worker-direct")
        worker.client.control.add_consumer("mail")
        until_queues(worker.queue, "worker-direct", "mail")
        worker.client.control.cancel_consumer("mail")
        until_queues(worker.queue, "worker-direct")


@pytest.mark.slow
def test_redis_behind_sentinel(servers, tmp_path):
    installation, port, config = require("redis"), free_port(), tmp_path / "sentinel.conf"
    config.write_text(f"bind 127.0.0.1\nport {port}\nsentinel monitor jobs 127.0.0.1 {servers('redis').port} 1\n")
    command = [installation.program("redis-server"), config, "--sentinel"]
    with running(command, tmp_path / "sentinel.log", env=installation.environment):
        wait_until(lambda: "+monitor" in (tmp_path / "sentinel.log").read_text())
        options = {"master_name": "jobs"}
        with celery_worker(tmp_path, f"sentinel://127.0.0.1:{port}", broker_transport_options=options) as worker:
            stage_hung_tasks(worker)
            until(worker, "queue_size", lambda size: size == 20)
