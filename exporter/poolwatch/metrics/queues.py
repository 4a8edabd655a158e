"""Metrics of the queues in front of an application: its listening sockets, and its broker."""

from poolwatch.metrics.metric import Metric, Subject
from poolwatch.model.brokers import BrokerQueueSnapshot
from poolwatch.model.listeners import ListenerSnapshot

LISTENERS: Subject[ListenerSnapshot] = Subject(
    title="Listening sockets",
    prefix="poolwatch_listener_",
    label="listener",
    label_value=lambda listener: listener.name,
    is_live=lambda listener: listener.members > 0,
    is_partial=lambda listener: listener.queued is None,
    metrics=(
        Metric("queue_size", "gauge", "Connections that wait to be accepted.", lambda listener: listener.queued),
        Metric("queue_capacity", "gauge", "Most that may wait: the backlog.", lambda listener: listener.capacity),
        Metric(
            "oldest_queued_seconds",
            "age",
            "How long the oldest of them has waited, at least.",
            lambda listener: listener.oldest_queued_at,
        ),
    ),
)

BROKER_QUEUES: Subject[BrokerQueueSnapshot] = Subject(
    title="Broker queues",
    prefix="poolwatch_broker_",
    label="queue",
    label_value=lambda queue: queue.name,
    is_live=lambda queue: queue.members > 0,
    is_partial=lambda queue: queue.queued is None or bool(queue.queued and queue.oldest_queued_at is None),
    metrics=(
        Metric(
            "queue_size",
            "gauge",
            "Due tasks that still wait in the broker. Every worker reports it, so take the maximum and not the sum.",
            lambda queue: queue.queued,
        ),
        Metric(
            "oldest_queued_seconds",
            "age",
            "How long the oldest of them has waited, at least.",
            lambda queue: queue.oldest_queued_at,
        ),
        Metric(
            "unreadable",
            "gauge",
            "1 while the queue cannot be read. Its other gauges are then absent.",
            lambda queue: queue.queued is None,
        ),
    ),
)
