"""One connection pool's waiters and checkouts."""

import heapq
import os
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from time import monotonic
from typing import Any, Literal, TypeVar

from poolwatch.model.application import LONG_HOLD_SECONDS, Checkout, ConnectionPoolSnapshot, ServerSession
from poolwatch.tracking.call_sites import call_site, describe
from poolwatch.tracking.counters import CANCELLED, ERROR, TIMEOUT, outcome_of
from poolwatch.tracking.in_flight import InFlight
from poolwatch.tracking.openings import Openings
from poolwatch.tracking.owners import ident_of
from poolwatch.tracking.sessions import server_session
from poolwatch.tracking.tickets import Ticket as Ticket
from poolwatch.tracking.tracker import Tracker, ratio

T = TypeVar("T")

_NOTEWORTHY_SECONDS = 1.0
_MAX_CHECKOUTS_LISTED = 200


@dataclass(frozen=True, slots=True)
class PoolState:
    """What only the pool itself knows."""

    max_size: int | None
    idle: int | None
    in_use: int | None = None  # Where the pool keeps count, since that covers checkouts from before `watch`.
    closed: bool = False


@dataclass(frozen=True, slots=True)
class Library:
    """How to read one library's pool. None of these may block, or talk to a server."""

    state: Callable[[Any], PoolState]
    serves: Literal["database", "http", "redis", ""] = "database"
    # From what an acquire returns, to what a release can name.
    key_of: Callable[[Any], Hashable] = lambda connection: connection
    timeout_errors: tuple[type[BaseException], ...] = ()
    is_closed: Callable[[Any], bool] = lambda connection: False
    # From the pool and such a key, to the database driver's own connection.
    driver_connection: Callable[[Any, Any], object] = lambda pool, key: key

    def tracker(self, pool: object) -> "ConnectionTracker":
        return ConnectionTracker(pool, self)


class ConnectionTracker(Tracker[ConnectionPoolSnapshot]):
    """`acquire`, `release` and `open` each go around a pool's own method, in the form that `intercept` takes."""

    kind = ConnectionPoolSnapshot

    def __init__(self, pool: object, library: Library) -> None:
        self._library = library
        self._key_of = library.key_of
        self._max_size = library.state(pool).max_size
        super().__init__(pool)

    def reset(self) -> None:
        self.waits = InFlight()
        self.holds = InFlight(self._max_size)
        self.openings = Openings(self._library.is_closed)
        self._tickets: dict[Hashable, Ticket] = {}  # Of those checked out.
        self._address = ""

    def acquire(self, call: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        ticket = self.begin_wait()
        try:
            connection = call(*args, **kwargs)
        except BaseException as error:
            self.give_up(ticket, error)
            raise
        self.check_out(ticket, self._key_of(connection))
        return connection

    async def acquire_async(self, call: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        ticket = self.begin_wait()
        try:
            connection = await call(*args, **kwargs)
        except BaseException as error:
            self.give_up(ticket, error)
            raise
        self.check_out(ticket, self._key_of(connection))
        return connection

    def release(self, call: Callable[[Any, Any], T], pool: object, key: Hashable) -> T:
        self.check_in(key)
        return call(pool, key)

    def open(self, call: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return self.openings.follow(call(*args, **kwargs))

    async def open_async(self, call: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        return self.openings.follow(await call(*args, **kwargs))

    def begin_wait(self) -> Ticket:
        ticket = Ticket()
        self.waits.since[ticket] = monotonic()
        return ticket

    def give_up(self, ticket: Ticket, error: BaseException | None) -> None:
        now = monotonic()
        outcome = TIMEOUT if isinstance(error, self._library.timeout_errors) else outcome_of(error)
        if outcome == CANCELLED:
            # A caller's own deadline arrives as a cancellation. One that hits a prompt acquire is no fault of the pool.
            kept_waiting = self.holds.full or now - self.waits.since.get(ticket, now) >= _NOTEWORTHY_SECONDS
            outcome = TIMEOUT if kept_waiting else ERROR
        self.waits.end(ticket, now, outcome)
        if outcome == TIMEOUT and ticket.request:
            ticket.request.starved_by = self.name

    def check_out(self, ticket: Ticket, key: Hashable) -> None:
        ticket.site = call_site(sys._getframe(2))
        self._tickets[key] = ticket
        self.holds.serve(self.waits, ticket, key, monotonic())

    def check_in(self, key: Hashable) -> None:
        """Call it before the pool can hand the connection to the next caller."""
        self._tickets.pop(key, None)
        self.holds.end(key, monotonic())

    def waiting(self) -> list[Ticket]:
        tickets: dict[Any, float] = self.waits.since.copy()
        return list(tickets)

    def holding(self) -> list[Ticket]:
        return list(self._tickets.copy().values())

    def _session(self, pool: object, key: object) -> ServerSession | None:
        with suppress(Exception):  # Its owner may be closing it right now, and each driver fails in its own way.
            return server_session(self._library.driver_connection(pool, key))
        return None

    def _server_address(self, pool: object, held: Iterable[Hashable]) -> str:
        if not self._address and self._library.serves == "database":
            key = next(iter(held), None) or self.openings.latest()
            self._address = session.address if key and (session := self._session(pool, key)) else ""
        return self._address

    def _checkout(self, pool: object, key: Hashable, since: float) -> Checkout:
        if (ticket := self._tickets.get(key)) is None:
            return Checkout(since, "")
        site, holder = describe(ticket.site) if ticket.site else "", (os.getpid(), ident_of(ticket.holder))
        return Checkout(since, site, self._session(pool, key), ticket.operation, holder, ticket.has_ended)

    def _state(self, pool: object) -> PoolState:
        if pool is None:
            return PoolState(self._max_size, 0, 0, closed=True)
        try:
            return self._library.state(pool)
        except Exception:  # One pool that cannot be read must not take every other's series with it.
            return PoolState(self._max_size, idle=None)

    def count_in_use(self, state: PoolState, held: int) -> int:
        return held if state.in_use is None else state.in_use

    def snapshot(self, name: str) -> ConnectionPoolSnapshot:
        pool, now = self.pool(), monotonic()
        state = self._state(pool)
        self._max_size = state.max_size
        self.holds.set_limit(state.max_size)
        acquire, outcomes = self.waits.timings.read()
        hold = self.holds.timings.read()[0]
        busy_seconds, saturated_seconds = self.holds.read_seconds(hold.seconds, now)
        opened, closed = self.openings.read()
        held = self.holds.since.copy()
        noteworthy = [(key, since) for key, since in held.items() if now - since >= _NOTEWORTHY_SECONDS]
        listed = heapq.nsmallest(_MAX_CHECKOUTS_LISTED, noteworthy, key=itemgetter(1))
        in_use = self.count_in_use(state, len(held))
        return ConnectionPoolSnapshot(
            name,
            members=int(not state.closed or in_use > 0),
            acquire=acquire,
            hold=hold,
            timeouts=outcomes["timeout"],
            opened=opened,
            closed=closed,
            discarded=self.openings.discarded.value,
            serves=self._library.serves,
            busy_seconds=busy_seconds,
            saturated_seconds=saturated_seconds,
            in_use=in_use,
            idle=state.idle,
            max_size=state.max_size,
            utilization=ratio(in_use, state.max_size),
            max_of_the_busy=state.max_size if in_use else 0,
            open_by_site=self.openings.by_site(),
            address=self._server_address(pool, held),
            waiters=len(self.waits.since),
            waiters_by_operation=dict(Counter(one.operation for one in self.waiting() if one.request)),
            long_held=sum(now - since > LONG_HOLD_SECONDS for _, since in noteworthy),
            oldest_waiter_at=self.waits.oldest(),
            oldest_checkout_at=min(held.values(), default=None),
            checkouts=tuple(self._checkout(pool, key, since) for key, since in listed),
        )
