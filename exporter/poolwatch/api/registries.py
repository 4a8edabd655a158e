"""One set of books for each prometheus-client registry, and what that registry shows of them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, WeakSet

from poolwatch.api.requests import requests_under_way
from poolwatch.instrument.books import Books
from poolwatch.instrument.ledger import Ledger
from poolwatch.instrument.stacks import read_stacks
from poolwatch.model.application import ApplicationSnapshot
from poolwatch.model.merging import merge_by_name
from poolwatch.model.threads import ThreadStack
from poolwatch.prefork.faults import tell_once

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry
    from prometheus_client.metrics_core import Metric as Family

    from poolwatch.prefork.member_file import Membership
    from poolwatch.prefork.publisher import Publisher
    from poolwatch.prefork.store import Store

_ADVICE = "Call poolwatch.merge_workers() as the application loads, or start it with `poolwatch run`."

_BOOKS: "WeakKeyDictionary[CollectorRegistry, _Books]" = WeakKeyDictionary()
_default: Books | None = None
_published: Books | None = None  # Holds every ledger of this process once, however many registries show it.
_publisher: "Publisher | None" = None
_store: "Store | None" = None  # Where it is set, registries show all of a server's processes.
_unshared_pid = 0


class _Books(Books):
    def __init__(self) -> None:
        super().__init__()
        self.added: WeakSet[Ledger[Any]] = WeakSet()

    def add(self, ledger: Ledger[Any], name: str, *, provisional: bool = False) -> None:
        super().add(ledger, name, provisional=provisional)
        if _published is None:
            self.added.add(ledger)
        elif _published is not self:
            _published.add(ledger, name, provisional=provisional)

    def snapshot(self, *, with_process: bool = True) -> ApplicationSnapshot:
        under_way = requests_under_way(None if self is _published else self)
        application = super().snapshot(with_process=with_process)
        return replace(application, operations=merge_by_name([*application.operations, *under_way]))


class _Collector:
    def __init__(self, books: Books) -> None:
        self._books = books

    def describe(self) -> "Iterable[Family]":
        return ()  # Without it, registering would collect.

    def collect(self) -> "Iterable[Family]":
        from poolwatch.metrics.catalogue import application_families

        application = _shown(self._books)
        is_unshared = any(process.unshared for process in application.processes)
        for family in application_families(application):
            if is_unshared:
                # Each scrape reaches another worker. Under one set of labels, their counters would jump up and down.
                pid = {"pid": str(os.getpid())}
                family.samples = [one._replace(labels=one.labels | pid) for one in family.samples]
            yield family


def books_for(registry: "CollectorRegistry | None" = None) -> Books:
    """The first call for a registry registers with it. None is prometheus-client's default registry."""
    global _default
    if registry is None:
        if _default is None:
            from prometheus_client import REGISTRY

            _default = books_for(REGISTRY)
            if "PROMETHEUS_MULTIPROC_DIR" in os.environ and _published is None:
                _warn("prometheus-client's multiprocess mode leaves out poolwatch's series.")
        return _default
    if registry not in _BOOKS:
        books = _Books()
        if _BOOKS.setdefault(registry, books) is books:
            registry.register(_Collector(books))
    return _BOOKS[registry]


def application_for(registry: "CollectorRegistry | None" = None) -> ApplicationSnapshot:
    return _shown(books_for(registry))


def stacks() -> Sequence[ThreadStack]:
    return _store.stacks() if _store else read_stacks()


def publish(membership: "Membership") -> Books:
    """Publish every registry's books from now on. Returns books that are published and are in no registry."""
    from poolwatch.prefork.publisher import Publisher

    global _published, _publisher
    if _published is None:
        _published = books = _Books()
        for earlier in list(_BOOKS.values()):
            for ledger in list(earlier.added):
                books.add(ledger, ledger.name)
        _publisher = Publisher(membership, lambda: books.snapshot(with_process=False))
    return _published


def show_all_processes(membership: "Membership") -> None:
    from poolwatch.prefork.store import Store

    global _store
    publish(membership)
    if _publisher and not _store:
        _store = Store(membership.directory)
        _publisher.chore = _store.tidy  # So that the directory stays small where nobody scrapes.


def _shown(books: Books) -> ApplicationSnapshot:
    if _store and _publisher:
        _publisher.publish()
        try:
            return _store.application()
        except OSError as error:
            tell_once("cannot read the other workers' figures, so this process shows only its own", error)
    application = books.snapshot()
    if _store or _is_one_of_several():
        return replace(application, processes=tuple(replace(one, unshared=True) for one in application.processes))
    return application


def _is_one_of_several() -> bool:
    from poolwatch.prefork.family import is_one_of_several

    global _unshared_pid
    # Once true it stays so, or the labels would change whenever a sibling is being replaced.
    if _unshared_pid != os.getpid() and is_one_of_several():
        _unshared_pid = os.getpid()
        _warn("These metrics are of one process of a pre-fork server, so they carry a pid label.")
    return _unshared_pid == os.getpid()


@cache
def _warn(problem: str) -> None:
    import logging

    logging.getLogger("poolwatch").warning("poolwatch: %s %s", problem, _ADVICE)
