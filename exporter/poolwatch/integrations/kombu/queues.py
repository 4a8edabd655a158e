"""What waits in a consumer's queues, read on a thread and a connection of poolwatch's own."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from poolwatch.integrations.kombu.amqp import AmqpReader
from poolwatch.integrations.kombu.readings import QueueError, Reader, Reading
from poolwatch.integrations.kombu.redis import RedisReader
from poolwatch.model.brokers import BrokerQueueSnapshot
from poolwatch.model.labels import MAX_NAME_LENGTH
from poolwatch.runtime.threads import Thread, new_lock
from poolwatch.tracking.registry import process_registry
from poolwatch.tracking.tracker import Tracker

PERIOD_SECONDS = 5.0
_MAX_PERIOD_SECONDS = 60.0
_BYTES_PER_SECOND = 64 * 1024  # Large messages lengthen the period.
_OVERDUE_SECONDS = 10.0  # Looking up a host's name has no timeout.

_READERS: dict[str, Callable[[Any], Reader]] = {"redis": RedisReader, "py-amqp": AmqpReader}
_TIMED_OUT = "the broker did not answer in time"
_REFUSED = "the broker refused the login or the command"
# By the name of an exception's class. Its message may hold an address.
_FAILURES = {
    "TimeoutError": _TIMED_OUT,
    "AuthenticationError": _REFUSED,
    "ResponseError": _REFUSED,
    "AccessRefused": _REFUSED,
}


def _failure(error: Exception) -> str:
    known = (_FAILURES.get(kind.__name__) for kind in type(error).__mro__)
    return next(filter(None, known), f"the connection to the broker failed ({type(error).__name__})")


class QueueTracker(Tracker[BrokerQueueSnapshot]):
    kind = BrokerQueueSnapshot

    def reset(self) -> None:
        self._latest = BrokerQueueSnapshot("")  # With no members, since a forked child reads nothing.
        self._has_no_other_consumer = False

    def record(self, reading: Reading) -> None:
        self._has_no_other_consumer = reading.has_no_other_consumer
        since = self._latest.backlogged_since or reading.oldest_at or monotonic()
        self._latest = BrokerQueueSnapshot(
            "",
            members=1,
            queued=reading.queued,
            oldest_queued_at=reading.oldest_at,
            backlogged_since=since if reading.queued else None,
            age_is_lower_bound=reading.age_is_lower_bound,
        )

    def fail(self, failure: str) -> None:
        self._latest = BrokerQueueSnapshot("", members=1, failure=failure)

    def close(self) -> None:
        self.reset()
        self.pool = lambda: None

    @property
    def may_hold_a_sent_message(self) -> bool:
        """Whether one that the consumer has not received may still be waiting, and not with another consumer."""
        return self._latest.queued != 0 or self._has_no_other_consumer

    def snapshot(self, name: str) -> BrokerQueueSnapshot:
        if not (watcher := self.pool()) or not self._latest.members:
            return BrokerQueueSnapshot(name)
        if monotonic() > watcher.next_reading_at + _OVERDUE_SECONDS:
            return BrokerQueueSnapshot(name, members=1, executor=watcher.executor, failure=_TIMED_OUT)
        return replace(self._latest, name=name, executor=watcher.executor)


class QueueWatcher:
    def __init__(self, executor: str, queues: Callable[[], Mapping[str, str]]) -> None:
        """`queues` gives the label of each queue that is consumed now, by its name in the broker."""
        self.executor = executor
        self.trackers: dict[str, QueueTracker] = {}
        self.next_reading_at = monotonic()
        self._queues = queues
        self._source: Reader | str = "the worker has not connected to its broker"  # Or else why there is no reader.
        self._is_closed = False
        self._asleep = new_lock()
        self._asleep.acquire()
        Thread("poolwatch-broker", self._keep_reading)

    def follow(self, consumer: Any) -> None:
        """Read the broker that this kombu consumer has just connected to."""
        self._source = "this version of kombu is not supported"  # It stands if what follows raises.
        reader = _READERS.get(consumer.connection.transport.driver_name)
        self._source = reader(consumer) if reader else "only Redis and RabbitMQ can be read"
        self._wake()

    def close(self) -> None:
        self._is_closed = True
        self._wake()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # It has been woken already.
            self._asleep.release()

    def _keep_reading(self) -> None:
        source = self._source
        while not self._is_closed:
            if source is not self._source:
                _close(source)
                source = self._source
            self._track(self._queues())
            period = min(max(self._read(source) / _BYTES_PER_SECOND, PERIOD_SECONDS), _MAX_PERIOD_SECONDS)
            self.next_reading_at = monotonic() + period
            self._asleep.acquire(timeout=period)
        self._track({})
        _close(source)

    def _track(self, queues: Mapping[str, str]) -> None:
        for name in self.trackers.keys() - queues.keys():
            self.trackers.pop(name).close()
        for name in queues.keys() - self.trackers.keys():
            self.trackers[name] = QueueTracker(self)
            process_registry().add(self.trackers[name], queues[name][:MAX_NAME_LENGTH])

    def _read(self, source: Reader | str) -> int:
        """Returns how many bytes of messages it read."""
        bytes_read = 0
        for name, tracker in self.trackers.items():
            if isinstance(source, str):
                tracker.fail(source)
                continue
            try:
                reading = source.read(name)
            except QueueError as error:
                tracker.fail(str(error))
            except Exception as error:
                _close(source)
                tracker.fail(source := _failure(error))  # The other queues would only fail in the same way.
            else:
                tracker.record(reading)
                bytes_read += reading.bytes_read
                self.next_reading_at = monotonic()
        return bytes_read


def _close(source: Reader | str) -> None:
    if not isinstance(source, str):
        with suppress(Exception):  # Each client fails in its own way on a broken connection.
            source.close()
