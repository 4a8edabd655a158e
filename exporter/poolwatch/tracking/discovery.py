"""Finding a pool's trackers through the index: for `watch`, and for `run` as each pool is made."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType
from typing import Any

from poolwatch.errors import UnsupportedPoolError
from poolwatch.hooks.index import LOADED, PACKAGES, integration_for, integrations_of
from poolwatch.hooks.integration import Integration, Name, PoolClass, Trackers
from poolwatch.hooks.patching import Function, patch
from poolwatch.runtime.faults import tell_once
from poolwatch.runtime.process import PROCESS
from poolwatch.runtime.threads import on_own_thread
from poolwatch.tracking.call_sites import is_library
from poolwatch.tracking.default_names import plain
from poolwatch.tracking.registry import process_registry


def track(pool: object) -> Trackers:
    for kind, integration in integrations_of(pool):
        for pool_class in integration.pools:
            if pool_class.name == kind.__name__:
                try:
                    return pool_class.track(pool)
                except (ImportError, AttributeError) as error:
                    raise UnsupportedPoolError(f"cannot watch this version of {kind.__module__}: {error}") from error
    # Only its type is named: its repr may hold a password.
    given = (
        f"the class {pool.__name__}" if isinstance(pool, type) else f"a {type(pool).__module__}.{type(pool).__name__}"
    )
    known = ((package, integration_for(package)) for package in sorted(PACKAGES))
    supported = ", ".join(f"{package} {one.name}" for package, each in known if each for one in each.pools)
    raise UnsupportedPoolError(
        f"cannot watch {given}. Pass an instance of one of these: {supported}."
        " For a pool of your own, use poolwatch.ExecutorMeter or poolwatch.ConnectionPoolMeter."
    )


def import_hooks(integration: Integration, module: str) -> Iterator[Callable[[Any], object]]:
    """What `run` does to a module of the integration's library, once it is imported."""
    for pool_class in integration.pools:
        if pool_class.module == module:
            yield partial(_hook_constructor, pool_class)
    yield from filter(None, (integration.routes.get(module), integration.on_import.get(module)))


def _hook_constructor(pool_class: PoolClass, module: Any) -> None:
    def hook(construct: Function) -> Function:
        def construct_and_discover(pool: Any, /, *args: Any, **kwargs: Any) -> None:
            construct(pool, *args, **kwargs)
            discover(pool, pool_class.discover or pool_class.track, pool_class.default_name)

        return construct_and_discover

    patch(getattr(module, pool_class.name), "__init__", hook)


def discover(pool: Any, track: Callable[[Any], Trackers], default_name: Callable[[Any], Name]) -> None:
    """Report a pool that nobody asked to watch, and that this thread has just made or used. It never raises."""
    kind = type(pool)
    try:
        if on_own_thread() or (made := _name_from_maker(pool)) is False or (name := default_name(pool)) is False:
            return
        name = next((one.renames[name] for one in list(LOADED.values()) if name and name in one.renames), name)
        for tracker in track(pool):
            process_registry().add(tracker, name or made or kind.__module__.partition(".")[0], provisional=True)
    except Exception as error:
        tell_once(f"cannot watch a {kind.__module__}.{kind.__name__}", error)


def report_unwatched(framework: str, owner: type, method: str) -> None:
    """Once this method starts the framework's workers, the verdict is that they cannot be seen."""

    def hook(start: Function) -> Function:
        def note_and_start(*args: Any, **kwargs: Any) -> Any:
            PROCESS.unwatched.add(framework)
            process_registry()
            return start(*args, **kwargs)

        return note_and_start

    patch(owner, method, hook)


def _name_from_maker(pool: object) -> Name:
    """What the library that made it calls it; or else module:line, which does not depend on where code is installed."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module == "asyncio.events" and frame.f_code.co_name == "_run":
            return None  # Beyond the event loop is whoever started it.
        maker = integration_for(module)
        if maker and (name := maker.name_made(pool, frame)) is not None:
            return name
        if not is_library(module) or (maker and not maker.pools):  # A framework makes pools for its own use.
            if module in ("__main__", "__mp_main__"):  # One script has both names, in a parent and a spawned child.
                module = os.path.basename(frame.f_code.co_filename).removesuffix(".py").strip("<>")
            return f"{plain(module[-80:]) or 'main'}:{frame.f_lineno}"
        frame = frame.f_back
    return None
