"""Who is doing a piece of work: a thread, an asyncio task or a greenlet. It is recorded on hot paths."""

import sys
from typing import Any
from weakref import ref

from poolwatch.runtime.threads import native_thread_id, new_local, thread_id

Owner = ref[Any]  # To a task, a greenlet or a ThreadToken.

_modules = sys.modules
_local = new_local()


class ThreadToken:
    """Lives as long as its thread, whose id alone would be reused."""

    __slots__ = ("__weakref__", "ident", "native_id")

    def __init__(self) -> None:
        self.ident, self.native_id = thread_id(), native_thread_id()


def current_owner() -> Owner:
    asyncio: Any = _modules.get("_asyncio")
    if asyncio is not None and (loop := asyncio._get_running_loop()) is not None:
        if (task := _modules["asyncio"].current_task(loop)) is not None:
            return ref(task)
    elif "greenlet" in _modules and (greenlet := _modules["greenlet"].getcurrent()).parent is not None:
        return ref(greenlet)
    try:
        return ref(_local.token)
    except AttributeError:
        _local.token = ThreadToken()
        return ref(_local.token)


def is_thread(owner: Owner) -> bool:
    return type(owner()) is ThreadToken


def has_ended(owner: Owner) -> bool:
    found = owner()
    if found is None or type(found) is ThreadToken:
        return found is None
    return bool(found.done() if hasattr(found, "done") else found.dead)


def ident_of(owner: Owner) -> int:
    """As in ThreadStack.ident."""
    found = owner()
    return found.ident if type(found) is ThreadToken else id(found)
