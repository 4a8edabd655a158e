"""How a task ended. Celery catches its exception, so the pool under it sees only success."""

from typing import Any

from poolwatch.tracking.counters import CANCELLED, OK, TIMEOUT, outcome_of

_OUTCOMES = {
    "celery.exceptions.Ignore": OK,  # The task has seen to its own result, as `replace` does.
    "celery.exceptions.Retry": CANCELLED,  # With no exception behind it, as when a task polls for something.
    "billiard.exceptions.SoftTimeLimitExceeded": TIMEOUT,
    "billiard.exceptions.TimeLimitExceeded": TIMEOUT,
    "billiard.exceptions.Terminated": CANCELLED,
    "gevent.timeout.Timeout": TIMEOUT,
    "greenlet.GreenletExit": CANCELLED,
}
_WRAPPERS = ("billiard.einfo.ExceptionWithTraceback", "celery.exceptions.Retry")  # Each has its cause in `exc`.


def task_outcome(error: Any) -> int:
    for kind in type(error).__mro__:
        name = f"{kind.__module__}.{kind.__name__}"
        if name in _WRAPPERS and (cause := getattr(error, "exc", None)) is not None:
            return task_outcome(cause)
        if name in _OUTCOMES:
            return _OUTCOMES[name]
    return outcome_of(error)
