"""Acting on a module just after the program imports it, and never before."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from poolwatch.prefork.faults import tell_once

Hook = Callable[[Any], object]


def _call(hook: Hook, module: ModuleType) -> None:
    try:
        hook(module)
    except Exception as error:
        tell_once(f"cannot watch {module.__name__}", error)


class _Loader:
    """Stands in for the real loader until the module runs."""

    def __init__(self, spec: ModuleSpec, hook: Hook) -> None:
        self._spec, self._hook = spec, hook
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        if self._spec.loader is self:  # type: ignore[comparison-overlap]
            self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _call(self._hook, module)


class _Finder:
    def __init__(self, hooks: dict[str, Hook]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._hooks:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec, self._hooks[name])  # type: ignore[assignment]
                return spec
        return None


def after_import(hooks: dict[str, Hook]) -> None:
    sys.meta_path.insert(0, _Finder(hooks))
    for name in hooks.keys() & sys.modules.keys():
        _call(hooks[name], sys.modules[name])
