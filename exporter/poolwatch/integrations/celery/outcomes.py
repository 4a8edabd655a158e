"""How a task ended. Celery catches its exception, so the pool under it sees only success."""

from typing import Any

from poolwatch.tracking.counters import CANCELLED, OK, TIMEOUT, class_name, outcome_of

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


def ending_of(error: Any) -> tuple[int, str]:
    """The outcome, and for a failure the class of its exception."""
    for kind in type(error).__mro__:
        name = f"{kind.__module__}.{kind.__name__}"
        if name in _WRAPPERS and (cause := getattr(error, "exc", None)) is not None:
            return ending_of(cause)
        if (outcome := _OUTCOMES.get(name)) is not None:
            break
    else:
        outcome = outcome_of(error)
    return outcome, "" if outcome in (OK, CANCELLED) else class_name(error)
