"""Requests under way. A framework finds the route only after a request has begun, so it is looked up when needed."""

from collections.abc import Callable
from contextvars import ContextVar
from time import monotonic
from typing import TYPE_CHECKING

from poolwatch.model.application import UNROUTED, OperationSnapshot
from poolwatch.model.labels import MAX_NAME_LENGTH
from poolwatch.runtime.faults import tell_once
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking.counters import CANCELLED, ERROR, OK, class_name, outcome_of
from poolwatch.tracking.operations import OperationTracker
from poolwatch.tracking.owners import current_owner

if TYPE_CHECKING:
    from poolwatch.tracking.executors import ExecutorTracker
    from poolwatch.tracking.registry import Registry

UNMATCHED = "unmatched"  # It ended with no route.

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY"))
_METHOD_NOT_ALLOWED, _UNAVAILABLE = 405, 503
# "Not ready" is such a route's answer, and whoever asks acts on it.
_PROBES = frozenset(("health", "healthcheck", "healthz", "live", "liveness", "livez", "readiness", "ready", "readyz"))
_ABORTED_UPLOADS = ("starlette.ClientDisconnect", "django.UnreadablePostError")  # Both answer 500, to nobody.

_STARTED_AT = PROCESS.requests
# Not a key of the environ or scope, which programs copy, compare and serialise.
CURRENT: ContextVar["Request | None"] = ContextVar("poolwatch.request", default=None)

RouteFinder = Callable[[], str | None]


class Request:
    __slots__ = (
        "answered_at",
        "carrier",
        "error",
        "find_own_route",
        "find_route",
        "method",
        "mounts",
        "name",
        "owner",
        "protocol",
        "registry",
        "route",
        "starved_by",
        "status",
        "subtask",
    )

    def __init__(self, registry: "Registry", method: str, protocol: str, carrier: object) -> None:
        """The carrier is what the server made for this request: a WSGI environ or an ASGI scope."""
        self.registry = registry
        self.method = method
        self.protocol = protocol  # Emptied once it has reached its handler.
        self.carrier = carrier
        self.mounts = ""  # The prefix of the routes inside the applications that it has passed through.
        self.status = 0
        self.answered_at = 0.0  # When a stream sent its first byte. How long it then stays open is no latency.
        self.owner = current_owner()
        # The last task that it gave to an executor, which it must not keep alive.
        self.subtask: tuple[ExecutorTracker, Callable[[], object]] | None = None
        self.name = ""  # Of its operation, once it has ended.
        self.error = self.starved_by = ""  # The class of the exception behind a 5xx; the pool that last refused it.
        # The first of these three to give a template wins.
        self.find_own_route: RouteFinder | None = None  # The user's.
        self.route: str | None = None  # From a framework that tells,
        self.find_route: RouteFinder | None = None  # or one that must be asked.
        _STARTED_AT[self] = monotonic()

    @property
    def is_open(self) -> bool:
        return self in _STARTED_AT

    def answer(self) -> None:
        self.answered_at = self.answered_at or monotonic()

    def queued_in(self) -> "ExecutorTracker | None":
        subtask = self.subtask
        return subtask[0] if subtask and subtask[1]() in subtask[0].queue.since else None

    def tracker(self, without_route: str) -> OperationTracker:
        try:
            own, framework = self.find_own_route, self.find_route
            route = (own and own()) or self.route or (framework and framework())
            # A refused method has no route, or a scanner could make ten series of each one.
            if route and self.status != _METHOD_NOT_ALLOWED:
                name = f"{self.method if self.method in _METHODS else 'OTHER'} {route}"
                return self.registry.operations.get(name) or self.registry.operation(_label(name))
        except Exception as error:
            tell_once("cannot tell a request's route", error)
        return self.registry.operation(without_route)

    def end(self, error: BaseException | None = None, *, abandoned: bool = False) -> None:
        """Only the first call counts. A request is abandoned when its client leaves before the response is whole."""
        started_at = _STARTED_AT.pop(self, None)
        if started_at is None:
            return
        tracker = self.tracker(UNMATCHED)
        self.name = tracker.name
        if self.status >= 500:
            is_probe = self.status == _UNAVAILABLE and self.name.rstrip("/").rpartition("/")[2] in _PROBES
            outcome = OK if is_probe else CANCELLED if self.error in _ABORTED_UPLOADS else ERROR
        elif abandoned or (error is not None and outcome_of(error) == CANCELLED):
            outcome = CANCELLED
        else:
            outcome = OK if error is None and self.status else ERROR  # With no status, the server answers 500.
        if outcome == ERROR:
            tracker.errors.add(class_name(error) if error else self.error or f"HTTP {self.status}")
            if self.starved_by:
                tracker.starved_by.add(self.starved_by)
        tracker.runs.timings.add((self.answered_at or monotonic()) - started_at, outcome)
        # A copied context may keep this for long.
        self.subtask = self.carrier = self.find_route = self.find_own_route = None


def current(protocol: str, carrier: object) -> Request | None:
    """The record of this request, if it has one.

    On its way to its handler a carrier may be copied. After that, another carrier is a request that the handler makes.
    """
    request = CURRENT.get()
    is_same = request is not None and (request.carrier is carrier or request.protocol == protocol)
    return request if is_same and request in _STARTED_AT else None


def note_error(error: BaseException) -> None:
    """For a framework that turns an exception into a 5xx, so that it never reaches the middleware."""
    if request := CURRENT.get():
        request.error = class_name(error)


def _label(name: str) -> str:
    return (name if name.isprintable() else repr(name)[1:-1])[:MAX_NAME_LENGTH]


def requests_under_way(registry: "Registry | None") -> list[OperationSnapshot]:
    """Those of one registry, or with None of all."""
    starts: dict[str, list[float]] = {}  # A stream's is 0.
    for request, started_at in _STARTED_AT.copy().items():
        if registry is None or request.registry is registry:
            name = request.tracker(UNROUTED).name
            if request.is_open:
                starts.setdefault(name, []).append(0.0 if request.answered_at else started_at)
    return [
        OperationSnapshot(name, 1, in_progress=len(each), oldest_at=min(filter(None, each), default=None))
        for name, each in starts.items()
    ]
