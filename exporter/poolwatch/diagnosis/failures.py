"""Whether work is failing, and what its errors point to."""

from collections.abc import Mapping
from dataclasses import dataclass

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.findings import Finding, Step, Subject, severity
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.trends import Trend, failures
from poolwatch.diagnosis.words import code, span
from poolwatch.model.application import ExecutorSnapshot, OperationSnapshot

_MIN_FAILURES = 5  # Fewer are no pattern.
# The errors of PEP 249 that a full, locked or absent server gives, and asyncpg's names for the same.
_DATABASE_ERRORS = ("OperationalError", "InterfaceError", "DatabaseError", "TooManyConnections", "LockNotAvailable")
READ_THE_LOG = Step("The application's log has the errors.")


@dataclass(frozen=True, slots=True)
class Failures:
    ratio: float = 0.0
    is_sure: bool = False  # There are enough runs to page on.
    story: str = ""
    error: str = ""  # The commonest class.
    because: tuple[Subject, ...] = ()

    @property
    def is_database_error(self) -> bool:
        return any(name in self.error for name in _DATABASE_ERRORS)


def _commonest(counts: Mapping[str, float], among: float) -> str:
    name = max(counts, key=counts.__getitem__, default="")
    return name if name and 3 * counts[name] >= among else ""


def failures_of(seen: Observation, trend: Trend[OperationSnapshot] | Trend[ExecutorSnapshot]) -> Failures:
    window = trend.window
    failed, results = failures(window.outcomes(lambda one: one.finished))
    failed_lately, results_lately = failures(trend.recent.outcomes(lambda one: one.finished))
    if failed < _MIN_FAILURES or (results_lately and not failed_lately):
        return Failures()
    error = _commonest(window.outcomes(lambda one: one.errors), failed)
    told = f"{failed:,.0f} of {results:,.0f} ({failed / results:.0%}) failed or timed out"
    told += f" in the last {span(window.seconds)}"
    found = Failures(
        failed / results,
        bool(failed_lately) and (results >= thresholds.OPERATION_MIN_RUNS or failed >= 2 * _MIN_FAILURES),
        f"{told}{f', most with {code(error)}' if error else ''}.",
        error,
    )
    because: list[Subject] = []
    if isinstance(trend.now, OperationSnapshot):
        because += filter(lambda one: one[1], [("connection_pool", _commonest(window.outcomes(_starved_by), failed))])
    if "Timeout" in error or "Pool" in error or "Connection" in error:
        timed_out = (
            one for one in seen.connection_pools if 2 * one.window.increase(lambda pool: pool.timeouts) >= failed
        )
        because += (("connection_pool", one.now.name) for one in timed_out)
    if found.is_database_error:
        because += (("database", db.target) for db in seen.databases.snapshots)
    refusing = (one for one in seen.executors if one.window.increase(lambda pool: pool.rejected.get("full", 0)))
    because += (("executor", one.now.name) for one in refusing if "Full" in error)
    return Failures(found.ratio, found.is_sure, found.story, error, tuple(because))


def _starved_by(operation: object) -> Mapping[str, float]:
    return operation.starved_by if isinstance(operation, OperationSnapshot) else {}


def failing_tasks(seen: Observation, trend: Trend[ExecutorSnapshot]) -> Finding | None:
    """Where requests or named tasks run on it, or a caller awaits each task, an exception may be the answer."""
    name, found = trend.now.name, failures_of(seen, trend)
    if found.ratio <= thresholds.EXECUTOR_ERROR_RATIO or name in seen.general_executors:
        return None
    is_from_waiting = "Timeout" in found.error or found.is_database_error
    return Finding(
        "tasks-failing",
        severity(critical=found.is_sure),
        "cause",
        "operation",
        name,
        f"Tasks of executor {code(name)} are failing",
        found.story,
        [READ_THE_LOG],
        because=(*found.because, ("executor", name)) if is_from_waiting else found.because,
    )
