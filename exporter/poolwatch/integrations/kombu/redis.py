"""Reading a queue in Redis, where it is one list for each step of priority, with the newest message at index 0.

It uses a bare connection. A kombu channel of its own would restore messages as it closed, and run code at every fork.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil
from time import monotonic, time
from typing import Any

from poolwatch.integrations.kombu.readings import TIMEOUT_SECONDS, Arrivals, Reading, due_at

_SAMPLE_BYTES = 256 * 1024  # Of each list: about 250 ordinary messages.
_PAGE = 10
_MAX_SEARCH = 50_000  # Redis serves nobody else while it searches a list.
_OWN_SETTINGS = {
    "socket_timeout": TIMEOUT_SECONDS,
    "socket_connect_timeout": TIMEOUT_SECONDS,
    "retry_on_timeout": False,
    "health_check_interval": 0,
    "client_name": "poolwatch",
}


@dataclass
class _List:
    newest: bytes = b""  # At the last reading. Its index now is the number of messages that have arrived since.
    arrivals: Arrivals = field(default_factory=Arrivals)


def _times(message: bytes) -> tuple[float, float]:
    """When it was sent and when it is due, as Unix times. Each is 0 where it does not say."""
    try:
        envelope = json.loads(message)
        return float(envelope["properties"].get("timestamp") or 0), due_at(envelope["headers"].get("eta"))
    except (ValueError, LookupError, TypeError, AttributeError):
        return 0.0, 0.0  # Whatever it is, it waits for a consumer.


class RedisReader:
    def __init__(self, consumer: Any) -> None:
        channel = consumer.channel
        self._prefix = channel.global_keyprefix
        self._suffixes = list(dict.fromkeys(channel._q_for_pri("", step) for step in channel.priority_steps))
        self._settings = channel._connparams() | _OWN_SETTINGS
        del self._settings["max_connections"]
        self._connection_class = self._settings.pop("connection_class")
        if master := getattr(channel.pool, "master_address", None):
            # Sentinel's class would use the consumer's own connections. After a failover there is a new consumer.
            self._settings["host"], self._settings["port"] = master
            bases = self._connection_class.__mro__
            self._connection_class = next(base for base in bases if base.__module__ == "redis.connection")
        self._connection: Any = None
        self._lists: defaultdict[str, _List] = defaultdict(_List)

    def read(self, queue: str) -> Reading:
        lists = [self._read_list(f"{self._prefix}{queue}{suffix}") for suffix in self._suffixes]
        return Reading(
            queued=sum(one.queued for one in lists),
            oldest_at=min((one.oldest_at for one in lists if one.oldest_at is not None), default=None),
            age_is_lower_bound=any(one.age_is_lower_bound for one in lists if one.queued),
            bytes_read=sum(one.bytes_read for one in lists),
        )

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.disconnect()

    def _call(self, *commands: tuple[object, ...]) -> Any:
        """The reply to the last of them."""
        self._connection = self._connection or self._connection_class(**self._settings)
        self._connection.send_packed_command(self._connection.pack_commands(commands))
        return [self._connection.read_response() for _ in commands][-1]

    def _measure(self, key: str) -> int:
        """The length of a list. It also records how many of its messages are new."""
        if not self._call(("LLEN", key)):
            return 0
        known = self._lists[key]
        search = ("LPOS", key, known.newest, "MAXLEN", _MAX_SEARCH if known.newest else 1)
        size, arrived, newest = self._call(("MULTI",), ("LLEN", key), search, ("LINDEX", key, 0), ("EXEC",))
        known.newest = newest
        known.arrivals.record(monotonic(), size, size if arrived is None else arrived)
        return int(size)

    def _sample(self, key: str, size: int) -> Iterator[tuple[int, bytes]]:
        """Messages with their indexes, from both ends inwards, since it costs Redis to reach the middle of a list."""
        low, high, spent, largest, from_oldest = 0, size, 0, len(self._lists[key].newest), True
        while low < high and spent < _SAMPLE_BYTES:
            count = min(high - low, _PAGE if largest * _PAGE < _SAMPLE_BYTES else 1)
            if from_oldest:
                first = high = high - count
                page = self._call(("LRANGE", key, first - size, first - size + count - 1))
            else:
                first, low = low, low + count
                page = self._call(("LRANGE", key, first, low - 1))
            if not page:
                return  # Consumers have taken the rest meanwhile.
            yield from enumerate(page, first)
            spent, largest, from_oldest = spent + sum(map(len, page)), max(largest, *map(len, page)), not from_oldest

    def _read_list(self, key: str) -> Reading:
        if not (size := self._measure(key)):
            self._lists.pop(key, None)
            return Reading(0)
        known, sampled, bytes_read = self._lists[key], 0, 0
        waiting: list[tuple[float, bool]] = []  # Since when, and whether that is only when it was first seen.
        now = monotonic()
        epoch = now - time()
        for index, message in self._sample(key, size):
            sampled, bytes_read = sampled + 1, bytes_read + len(message)
            sent, due = _times(message)
            since = min(known.arrivals.first_seen(index), epoch + sent if sent else now)
            if epoch + due <= now:
                waiting.append((max(since, epoch + due), not sent))
        if not waiting:
            return Reading(0, bytes_read=bytes_read)
        return Reading(ceil(size * len(waiting) / sampled), *min(waiting), bytes_read=bytes_read)
