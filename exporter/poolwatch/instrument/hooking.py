"""What adapters use to attach to a live object."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from poolwatch.errors import UnsupportedPoolError
from poolwatch.instrument.ledger import Ledger

L = TypeVar("L", bound=Ledger[Any])

# By the pool's id, since not every pool can be hashed or weakly referenced.
_ATTACHED: "weakref.WeakValueDictionary[int, Ledger[Any]]" = weakref.WeakValueDictionary()


def require(target: object, *names: str) -> None:
    """Refuse, before changing anything, if a name that the adapter relies on has gone."""
    if missing := [name for name in names if not hasattr(target, name)]:
        kind = target if isinstance(target, type) else type(target)
        raise UnsupportedPoolError(
            f"cannot watch this version of {kind.__module__}.{kind.__qualname__}: it has no {', '.join(missing)}"
        )


def become(pool: object, subclass: type) -> None:
    """Make one object an instance of a subclass of its class. Unlike patching its methods, this makes no cycle."""
    base = type(pool)
    subclass.__name__, subclass.__qualname__, subclass.__module__ = base.__name__, base.__qualname__, base.__module__
    pool.__class__ = subclass


def ledger_of(pool: object) -> Any:
    ledger = _ATTACHED.get(id(pool))
    # An id is reused once its object has gone.
    return ledger if ledger is not None and ledger.pool() in (pool, type(pool)) else None


def remember(pool: object, ledger: Ledger[Any]) -> None:
    _ATTACHED[id(pool)] = ledger


def once(hook: Callable[[Any], L]) -> Callable[[Any], L]:
    """Make hooking a pool twice harmless."""

    @wraps(hook)
    def hook_once(pool: object) -> L:
        ledger: L = ledger_of(pool) or hook(pool)
        remember(pool, ledger)
        return ledger

    return hook_once
