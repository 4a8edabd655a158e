"""How long a pool's work usually takes, known even to someone who first looks in the middle of an incident."""

from poolwatch.diagnosis.trends import count_within, mean
from poolwatch.model.application import ConnectionPoolSnapshot, ExecutorSnapshot
from poolwatch.model.histogram import Histogram

SLOWER_FACTOR = 2.0
_PROMPT_SECONDS = 0.025  # Work that waited no longer than this found the pool with room.
_MIN_EVENTS = 10


def usual_run_seconds(pool: ExecutorSnapshot, current: float) -> float | None:
    return _usual_seconds(pool, pool.max_workers or 0, pool.queue_wait, pool.run, current)


def usual_hold_seconds(pool: ConnectionPoolSnapshot, current: float) -> float | None:
    return _usual_seconds(pool, pool.max_size or 0, pool.acquire, pool.hold, current)


def _usual_seconds(
    pool: ExecutorSnapshot | ConnectionPoolSnapshot, slots: int, waits: Histogram, work: Histogram, current: float
) -> float | None:
    """The mean before the trouble, from totals since the start. None if there has been no calm to measure."""
    prompt = count_within(waits, _PROMPT_SECONDS)
    # Even a pool that is swamped from the start fills its slots once without a wait.
    if work.count < _MIN_EVENTS or prompt < _MIN_EVENTS + slots:
        return None
    if (waits.count - prompt) * current < work.seconds / 4:
        return mean(work)  # The trouble is too small a part of the pool's life to have moved its mean.
    # Work that did not wait ran while the pool had room, and the busy time in that state is known.
    calm_seconds = pool.busy_seconds - pool.saturated_seconds * slots / pool.members
    return calm_seconds / prompt if calm_seconds > 0 else None
