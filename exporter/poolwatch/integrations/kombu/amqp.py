"""Reading a queue in RabbitMQ, which tells how many messages and consumers it has, and nothing of any message."""

from collections import defaultdict
from dataclasses import dataclass, field
from time import monotonic, time
from typing import Any
from weakref import WeakKeyDictionary

from poolwatch.hooks.patching import Function, patch
from poolwatch.integrations.kombu.readings import TIMEOUT_SECONDS, Arrivals, QueueError, Reading, due_at


@dataclass(slots=True)
class _Deliveries:
    """What the consumer has received from one queue."""

    count: int = 0
    last_eta: object = None


@dataclass
class _Queue:
    """As of the last reading."""

    size: int = 0
    delivered: int = 0
    arrivals: Arrivals = field(default_factory=Arrivals)


_deliveries: WeakKeyDictionary[Any, dict[str, _Deliveries]] = WeakKeyDictionary()  # By consumer, and by its tag.


def _hook_delivery(receive: Function) -> Function:
    def count_and_receive(consumer: Any, message: Any) -> Any:
        if (by_tag := _deliveries.get(consumer)) is not None:
            deliveries = by_tag[message.delivery_info["consumer_tag"]]
            deliveries.count += 1
            deliveries.last_eta = (message.headers or {}).get("eta")
        return receive(consumer, message)

    return count_and_receive


class AmqpReader:
    def __init__(self, consumer: Any) -> None:
        """The consumer must not have begun to consume."""
        from kombu.messaging import Consumer

        patch(Consumer, "_receive_callback", _hook_delivery)
        self._deliveries = _deliveries[consumer] = defaultdict(_Deliveries)
        self._tags: dict[str, str] = consumer._active_tags  # By queue. The consumer keeps it up to date.
        # With no alternates it stays on the node that the consumer has chosen.
        self._client = consumer.connection.clone(connect_timeout=TIMEOUT_SECONDS, heartbeat=0, alternates=None)
        self._connection: Any = None
        self._channel: Any = None
        self._queues: dict[str, _Queue] = {}

    def read(self, queue: str) -> Reading:
        known = self._queues.pop(queue, None) or _Queue()  # Its dates are kept only while each reading follows on.
        size, consumers = self._look_up(queue)
        tag = self._tags.get(queue)
        deliveries = self._deliveries.get(tag or "") or _Deliveries()
        if size and due_at(deliveries.last_eta) > time():
            # Such tasks can fill the prefetch count. The rest may be more of them, or due tasks that they hold up.
            raise QueueError("RabbitMQ cannot show whether the tasks behind one that is not yet due are due")
        if consumers > bool(tag):  # What the others take cannot be seen, so every message may be new.
            return Reading(size)
        delivered = deliveries.count
        known.arrivals.record(monotonic(), size, max(size - known.size + delivered - known.delivered, 0))
        self._queues[queue] = _Queue(size, delivered, known.arrivals)
        return Reading(size, known.arrivals.first_seen(size - 1) if size else None, has_no_other_consumer=True)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.collect()

    def _look_up(self, queue: str) -> tuple[int, int]:
        if self._connection is None:
            # kombu's own connect() retries, and its collect() changes the default timeout of every new socket.
            self._connection = self._client.transport.establish_connection()
            self._connection.sock.settimeout(TIMEOUT_SECONDS)
            self._channel = self._connection.channel()
        try:
            # A passive declare is AMQP's way to look a queue up. It creates and changes nothing.
            _, size, consumers = self._channel.queue_declare(queue, passive=True)
        except self._connection.channel_errors as error:  # py-amqp has opened the channel again.
            raise QueueError(f"the broker would not show this queue ({type(error).__name__})") from error
        return size, consumers
