"""One set of books for each prometheus-client registry."""

from collections.abc import Iterable
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from poolwatch.instrument.books import Books

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry
    from prometheus_client.metrics_core import Metric as Family

_BOOKS: "WeakKeyDictionary[CollectorRegistry, Books]" = WeakKeyDictionary()
_default: Books | None = None


class _Collector:
    def __init__(self, books: Books) -> None:
        self._books = books

    def describe(self) -> "Iterable[Family]":
        return ()  # Without it, registering would collect.

    def collect(self) -> "Iterable[Family]":
        from poolwatch.metrics.catalogue import application_families

        return application_families(self._books.snapshot())


def books_for(registry: "CollectorRegistry | None" = None) -> Books:
    """The first call for a registry registers with it. None is prometheus-client's default registry."""
    global _default
    if registry is None:
        if _default is None:
            from prometheus_client import REGISTRY

            _default = books_for(REGISTRY)
        return _default
    if registry not in _BOOKS:
        books = Books()
        if _BOOKS.setdefault(registry, books) is books:
            registry.register(_Collector(books))
    return _BOOKS[registry]
