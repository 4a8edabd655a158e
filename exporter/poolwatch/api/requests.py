"""Requests under way. A framework finds the route only after a request has begun, so it is looked up when needed."""

import os
from collections.abc import Callable
from time import monotonic

from poolwatch.instrument.books import Books
from poolwatch.instrument.operation_ledger import OperationLedger
from poolwatch.instrument.tallies import CANCELLED, ERROR, OK, outcome_of
from poolwatch.model.application import OperationSnapshot
from poolwatch.model.labels import MAX_NAME_LENGTH
from poolwatch.prefork.faults import tell_once

KEY = "poolwatch.request"  # In a WSGI environ or an ASGI scope.
UNMATCHED = "unmatched"  # It ended with no route.
UNROUTED = "unrouted"  # It is under way, and has no route yet.

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY"))
_METHOD_NOT_ALLOWED = 405

_STARTED_AT: "dict[Request, float]" = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_STARTED_AT.clear)

RouteFinder = Callable[[], str | None]


class Request:
    __slots__ = ("books", "find_own_route", "find_route", "method", "route", "status")

    def __init__(self, books: Books, method: str) -> None:
        self.books = books
        self.method = method
        self.status = 0
        # The first of these three to give a template wins.
        self.find_own_route: RouteFinder | None = None  # The user's.
        self.route: str | None = None  # From a framework that tells,
        self.find_route: RouteFinder | None = None  # or one that must be asked.
        _STARTED_AT[self] = monotonic()

    @property
    def is_open(self) -> bool:
        return self in _STARTED_AT

    def ledger(self, without_route: str) -> OperationLedger:
        try:
            own, framework = self.find_own_route, self.find_route
            route = (own and own()) or self.route or (framework and framework())
            # A refused method has no route, or a scanner could make ten series of each one.
            if route and self.status != _METHOD_NOT_ALLOWED:
                name = f"{self.method if self.method in _METHODS else 'OTHER'} {route}"
                return self.books.operations.get(name) or self.books.operation(_label(name))
        except Exception as error:
            tell_once("cannot tell a request's route", error)
        return self.books.operation(without_route)

    def end(self, error: BaseException | None = None, *, abandoned: bool = False) -> None:
        """Only the first call counts. A request is abandoned when its client leaves before the response is whole."""
        started_at = _STARTED_AT.pop(self, None)
        if started_at is None:
            return
        if self.status >= 500:
            outcome = ERROR
        elif abandoned or (error is not None and outcome_of(error) == CANCELLED):
            outcome = CANCELLED
        else:
            outcome = OK if error is None and self.status else ERROR  # With no status, the server answers 500.
        self.ledger(UNMATCHED).runs.timings.add(monotonic() - started_at, outcome)
        self.find_route = self.find_own_route = None  # They refer to the environ or scope, which refers to this.


def _label(name: str) -> str:
    return (name if name.isprintable() else repr(name)[1:-1])[:MAX_NAME_LENGTH]


def requests_under_way(books: Books | None) -> list[OperationSnapshot]:
    """Those of one set of books, or with None of all."""
    starts: dict[str, list[float]] = {}
    for request, started_at in _STARTED_AT.copy().items():
        if books is None or request.books is books:
            name = request.ledger(UNROUTED).name
            if request.is_open:
                starts.setdefault(name, []).append(started_at)
    return [OperationSnapshot(name, 1, in_progress=len(each), oldest_at=min(each)) for name, each in starts.items()]
