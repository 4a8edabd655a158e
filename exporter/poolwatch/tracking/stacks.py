"""Asks each thread, and each task or greenlet that has work in hand, where it is and what it waits for."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

from poolwatch.model.application import UNROUTED
from poolwatch.model.threads import ThreadStack, Wait
from poolwatch.runtime import live_frames
from poolwatch.runtime.gil import has_gil
from poolwatch.runtime.process import PROCESS
from poolwatch.tracking import frames, syscalls
from poolwatch.tracking.call_sites import site_in
from poolwatch.tracking.connections import ConnectionTracker
from poolwatch.tracking.loops import LoopTracker
from poolwatch.tracking.operations import OperationTracker
from poolwatch.tracking.owners import Owner, ThreadToken, ident_of
from poolwatch.tracking.registry import Registry, process_registry
from poolwatch.tracking.requests import CURRENT, Request
from poolwatch.tracking.sockets import wait_among, with_host_name
from poolwatch.tracking.waits import library_part, wait_in

MAX_READ = 150  # Beyond this, each kind of work is sampled evenly, and one stack stands for several.
_MIN_READ = 5  # Of each kind.
_MAX_HELPERS = 10
_DEFINITE = ("socket", "pool", "child", "file", "computation")


@dataclass(slots=True)
class _Subject:
    """One thread, task or greenlet, with what the trackers know of it."""

    runner: Any = None  # The task or the greenlet.
    facts: dict[str, Any] = field(default_factory=dict)  # Fields of its ThreadStack.
    request: Request | None = None
    pool_waited_for: str = ""
    pool_held: str = ""


class _Sample:
    def __init__(self, registry: Registry, threads: dict[int, Any]) -> None:
        is_everything, trackers = registry is PROCESS.registry, set(registry.trackers)
        self._threads = threads
        self._known = {thread.ident: thread for thread in threading.enumerate()}
        self._workers = {
            ident: one for ident, one in PROCESS.workers.copy().items() if is_everything or one[0] in trackers
        }
        self._thread_of = {key: ident for ident, (_, key) in self._workers.items()}
        self._real = [ident for ident in reversed(self._threads) if ident not in PROCESS.own_threads]  # Oldest first.
        self._subjects = {ident: _Subject() for ident in self._real}
        self._native_ids: dict[int, int] = {}
        self._loops: dict[Any, LoopTracker] = {}
        self._hub = ""  # The loop that greenlets run on.
        self._tasks_of: dict[Request, list[Any]] | None = None
        self._note_workers()
        for request, since in PROCESS.requests.copy().items():
            if is_everything or request.registry is registry:
                subject = self._subject(request.owner)
                subject.request, name = request, request.tracker(UNROUTED).name
                subject.facts |= {"operation": name, "since": since, "is_streaming": bool(request.status)}
        for tracker in trackers:
            self._note(tracker)

    def _subject(self, owner: Owner) -> _Subject:
        if isinstance(found := owner(), ThreadToken):  # A server may make threads that `threading` does not know.
            self._native_ids[found.ident], found = found.native_id, None
        return self._subjects.setdefault(ident_of(owner), _Subject(found))

    def _note_workers(self) -> None:
        greenlets = {ident_of(request.owner): request.owner() for request in PROCESS.requests.copy()}
        if "greenlet" in sys.modules and has_gil() and self._workers.keys() - self._threads.keys() - greenlets.keys():
            greenlets = frames.greenlets_by_id()
        for ident, (tracker, key) in self._workers.items():
            subject = self._subjects.setdefault(ident, _Subject(greenlets.get(ident)))
            subject.facts |= {"pool": tracker.name, "since": tracker.running.since.get(key)}

    def _note(self, tracker: object) -> None:
        if isinstance(tracker, OperationTracker):
            for run, since in tracker.runs.since.copy().items():
                # A run either knows its owner, or is itself an executor's task.
                owner = getattr(run, "owner", None)
                subject = self._subject(owner) if owner else self._subjects.get(self._thread_of.get(run, 0))
                if subject and ("operation" not in subject.facts or since < subject.facts["since"]):  # The outermost.
                    subject.facts |= {"operation": tracker.name, "since": since}
        elif isinstance(tracker, ConnectionTracker):
            for ticket in tracker.waiting():
                self._subject(ticket.owner).pool_waited_for = tracker.name
            for ticket in tracker.holding():
                if not ticket.has_ended:
                    self._subject(ticket.holder).pool_held = tracker.name
        elif isinstance(tracker, LoopTracker) and tracker.is_running(loop := tracker.pool()):
            if hasattr(loop, "create_task"):
                self._loops[loop] = tracker
            else:
                self._hub = tracker.name
            if tracker.thread in self._subjects:
                self._subjects[tracker.thread].facts["loop"] = tracker.name

    def stacks(self) -> Iterator[ThreadStack]:
        groups: dict[object, list[int]] = {}
        for ident, subject in self._subjects.items():
            if ident in self._threads or subject.runner is not None:
                kind = (
                    ident in self._threads,
                    subject.pool_held,
                    *map(subject.facts.get, ("pool", "loop", "operation")),
                )
                groups.setdefault(kind, []).append(ident)
        room = MAX_READ
        for done, idents in enumerate(sorted(groups.values(), key=len)):
            step = ceil(len(idents) / max(room // (len(groups) - done), _MIN_READ))
            room -= ceil(len(idents) / step)
            for position in range(0, len(idents), step):
                with suppress(RuntimeError):  # What it read changed meanwhile, so it is not stuck.
                    yield replace(self._stack(idents[position]), stands_for=min(step, len(idents) - position))

    def _stack(self, ident: int) -> ThreadStack:
        subject = self._subjects[ident]
        stack = self._read(ident, subject.runner)
        if stack.wait.kind not in _DEFINITE:
            if subject.request and (executor := subject.request.queued_in()):
                stack = replace(stack, wait=Wait("worker", executor.name))
            elif "since" in subject.facts or subject.runner is not None:
                stack = _handed_on(stack, self._helpers(ident, subject))
        return replace(stack, **subject.facts)

    def _read(self, ident: int, runner: Any) -> ThreadStack:
        thread, loop = self._known.get(ident), ""
        name, wakeups, below = thread.name if thread else "", 0, Wait()
        if ident in self._threads:
            top = self._threads[ident]
            found = top if isinstance(top, frames.Frames) else frames.of_frame(top)
            if native_id := self._native_id(ident):
                below, wakeups = syscalls.system_wait(native_id), syscalls.wakeups(native_id)
        elif not has_gil():
            found = frames.Frames()
        elif hasattr(runner, "get_coro"):
            tracker = self._loops.get(runner.get_loop())
            name, loop = runner.get_name(), tracker.name if tracker else ""
            if getattr(runner.get_coro(), "cr_running", False) and tracker and tracker.thread in self._threads:
                return replace(self._read(tracker.thread, None), ident=ident, name=name, loop=loop, is_thread=False)
            found = frames.of_coroutine(runner.get_coro())
        elif (
            top := live_frames.of_greenlet(runner)
        ) is None and not runner.dead:  # It has its thread, which is nearly always the only one.
            return replace(self._read(self._real[0], None), ident=ident, loop=self._hub, is_thread=False)
        else:
            found, loop = frames.of_frame(top), self._hub
        start = library_part(found.lines)
        if ident not in self._threads:
            below = wait_among(found.variables(start)) or below
        wait = wait_in(found.lines, below)
        if wait.kind == "socket":
            wait = with_host_name(wait, found.variables(start))
        if (subject := self._subjects.get(ident)) and subject.pool_waited_for and wait.kind != "socket":
            wait = Wait("pool", subject.pool_waited_for)
        site, is_a_thread = site_in(found.lines), ident in self._threads
        return ThreadStack(
            os.getpid(), ident, name, "", found.lines, site, wait, loop=loop, is_thread=is_a_thread, wakeups=wakeups
        )

    def _native_id(self, ident: int) -> int | None:
        # After a fork, the main thread's object still has its parent's id.
        if ident == threading.main_thread().ident or len(self._real) == 1:
            return os.getpid()
        return thread.native_id if (thread := self._known.get(ident)) else self._native_ids.get(ident)

    def _helpers(self, ident: int, subject: _Subject) -> list[ThreadStack]:
        """Work often only waits for a thread or for other tasks, which do it."""
        threads: list[int] = []
        tasks: list[Any] = []
        if subject.request and (subtask := subject.request.subtask):
            threads += filter(None, [self._thread_of.get(subtask[1]())])
        if has_gil():
            waited_for = getattr(subject.runner, "_fut_waiter", None)
            tasks += (one for one in getattr(waited_for, "_children", [waited_for]) if hasattr(one, "get_coro"))
            tasks += self._tasks(subject.request) if subject.request and subject.runner is not None else ()
            for loop in (loop for loop, tracker in self._loops.items() if tracker.thread == ident):
                tasks += sys.modules["asyncio"].all_tasks(loop)  # It called asyncio.run().
        tasks = [task for task in tasks if id(task) != ident and not task.done()][:_MAX_HELPERS]
        return [
            *(self._read(one, None) for one in threads if one != ident),
            *(self._read(id(one), one) for one in tasks),
        ]

    def _tasks(self, request: Request) -> list[Any]:
        """Those that a request has started, known by the context that they inherit."""
        if self._tasks_of is None:
            self._tasks_of = {}
            for loop in self._loops if has_gil() else ():
                for task in sys.modules["asyncio"].all_tasks(loop):
                    context = next((one for one in gc.get_referents(task) if type(one) is Context), None)
                    if context and (its := context.get(CURRENT)):
                        self._tasks_of.setdefault(its, []).append(task)
        return self._tasks_of.get(request, [])


def _handed_on(own: ThreadStack, helpers: list[ThreadStack]) -> ThreadStack:
    # One with no line of the application's is often the framework's, which listens for the client's leaving.
    helpers = [one for one in helpers if one.site or one.wait.kind in _DEFINITE]
    best = max(helpers, key=lambda one: (one.wait.kind in _DEFINITE, bool(one.site)), default=None)
    has_a_wait_of_its_own = own.site and not own.is_thread and own.wait.kind in ("sleep", "lock", "idle")
    if best is None or has_a_wait_of_its_own:
        return own
    return replace(
        own, frames=own.frames + best.frames, site=best.site or own.site, wait=best.wait, wakeups=best.wakeups
    )


def read_stacks(registry: Registry | None = None) -> list[ThreadStack]:
    """Every thread, with what that registry knows of it."""
    threads: dict[int, Any] = live_frames.tops() if has_gil() else frames.dumped()
    try:
        return list(_Sample(registry or process_registry(), threads).stacks())
    finally:
        threads.clear()  # This frame is among them, and that cycle would keep every other frame's variables alive.
