"""Acting on a module just after the program imports it, and never before."""

from __future__ import annotations

import sys

from poolwatch.runtime.faults import tell_once

TYPE_CHECKING = False  # Every Python process under `run` loads this, and importing typing would slow its start.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    Hooks = Iterable[Callable[[Any], object]]


def call_hooks(hooks_for: Callable[[str], Hooks], name: str) -> None:
    try:
        for hook in hooks_for(name):
            hook(sys.modules[name])
    except Exception as error:
        tell_once(f"cannot watch {name}", error)


def after_import(hooks_for: Callable[[str], Hooks]) -> None:
    """`hooks_for` is given the name of each module, including those that are imported already.

    A finder on sys.meta_path would miss whatever another finder in front of it loads, as pytest's and beartype's do.
    """
    machinery: Any = sys.modules["_frozen_importlib"]
    load = machinery._load_unlocked

    def _load_unlocked(spec: Any) -> Any:
        module = load(spec)
        call_hooks(hooks_for, spec.name)
        return module

    # Python leaves the frames of that file out of tracebacks and warnings.
    _load_unlocked.__code__ = _load_unlocked.__code__.replace(co_filename=load.__code__.co_filename)
    earlier, machinery._load_unlocked = list(sys.modules), _load_unlocked
    for name in earlier:
        call_hooks(hooks_for, name)
