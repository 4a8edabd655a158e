"""How often each key ran in the last minute, in bounded memory. It may fall short, but never overcounts."""

import zlib
from collections import Counter, deque

from poolwatch.runtime.threads import new_lock

_SLICE_SECONDS = 5
_SLICES = 12
_KEYS_PER_SLICE = 1024
_BATCH = 256
_MAX_KEY_LENGTH = 120
_KEYS_REPORTED = 5


class Repeats:
    def __init__(self) -> None:
        self._arrivals: deque[tuple[float, str]] = deque()
        self._slices: dict[int, dict[str, int]] = {}
        self._flushing = new_lock()  # Never waited for.
        self._top: dict[str, int] = {}

    def add(self, key: object, now: float) -> None:
        text = str(key)
        if len(text) > _MAX_KEY_LENGTH:
            # The checksum keeps apart keys that differ only in the part cut off.
            text = f"{text[:_MAX_KEY_LENGTH]}…{zlib.crc32(text.encode(errors='replace')):08x}"
        self._arrivals.append((now, text))
        if len(self._arrivals) >= _BATCH and self._flushing.acquire(blocking=False):
            try:
                self._flush(now)
            finally:
                self._flushing.release()

    def top(self, now: float) -> dict[str, int]:
        if self._flushing.acquire(blocking=False):
            try:
                self._flush(now)
                total: Counter[str] = Counter()
                for counts in self._slices.values():
                    total.update(counts)
                self._top = dict(total.most_common(_KEYS_REPORTED))
            finally:
                self._flushing.release()
        return self._top

    def _flush(self, now: float) -> None:
        counts: dict[str, int] = {}
        start = end = 0.0
        for _ in range(len(self._arrivals)):
            at, key = self._arrivals.popleft()
            if not start <= at < end:
                index = int(at // _SLICE_SECONDS)
                start, end = index * _SLICE_SECONDS, (index + 1) * _SLICE_SECONDS
                counts = self._slices.setdefault(index, {})
            counts[key] = counts.get(key, 0) + 1
        oldest = int(now // _SLICE_SECONDS) - _SLICES + 1
        self._slices = {index: _thinned(counts) for index, counts in self._slices.items() if index >= oldest}


def _thinned(counts: dict[str, int]) -> dict[str, int]:
    if len(counts) <= _KEYS_PER_SLICE:
        return counts
    # Among equals the newest stay, so that a loop that has just begun can build up its count.
    keys = sorted(counts, key=counts.__getitem__)
    return {key: counts[key] for key in keys[-_KEYS_PER_SLICE // 2 :]}
