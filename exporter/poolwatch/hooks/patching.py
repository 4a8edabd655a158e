"""Replacing a library's function with one that a program cannot tell from it.

Hooks go on classes, and what they record goes in tables of poolwatch's own. So no pool changes its type.
"""

import inspect
from collections.abc import Callable
from functools import update_wrapper
from types import FunctionType
from typing import Any

from poolwatch.errors import UnsupportedPoolError

Function = Callable[..., Any]

# warnings and logging skip the frames of such a file when they look for the caller.
HOOK_FILE = "<poolwatch hook, skipped like importlib._bootstrap>"
_FORWARDER = """
{}def forward({}):
    try:
        return {}__hook({})
    except BaseException as __error:
        __hide(__error)
        raise
"""
_patched: set[tuple[object, str, object]] = set()


def require(target: object, *names: str) -> None:
    """Refuse, before changing anything, if a name that the integration relies on has gone."""
    if missing := [name for name in names if not hasattr(target, name)]:
        kind: Any = target if inspect.isclass(target) or inspect.ismodule(target) else type(target)
        name = kind.__name__ if inspect.ismodule(kind) else f"{kind.__module__}.{kind.__qualname__}"
        raise UnsupportedPoolError(f"cannot watch this version of {name}: it has no {', '.join(missing)}")


def patch(owner: Any, name: str, make_hook: Callable[[Any], Function], *, direct: bool = False) -> None:
    """Replace a class's or a module's function with `make_hook(original)`, once however often this is called.

    The hook gets a forwarder in front, which has the original's parameters and keeps poolwatch out of tracebacks.
    That costs a call. So a hook on a hot path is `direct`, and sees to both by itself.
    """
    require(owner, name)
    if (key := (owner, name, getattr(make_hook, "func", make_hook).__code__)) in _patched:
        return
    _patched.add(key)
    is_classmethod = isinstance(inspect.getattr_static(owner, name), classmethod)
    original = getattr(owner, name).__func__ if is_classmethod else getattr(owner, name)
    hook: Any = make_hook(original)
    hook.__code__ = hook.__code__.replace(co_filename=HOOK_FILE)
    if isinstance(original, FunctionType) and not direct:
        hook = _forwarder(original, hook)
    update_wrapper(hook, original)
    setattr(owner, name, classmethod(hook) if is_classmethod else hook)


def hide_frames(error: BaseException) -> None:
    """Take the hook's own frames out of a traceback. Follow it with a bare `raise`, which adds none."""
    entry = error.__traceback__
    while entry and str(entry.tb_frame.f_globals.get("__name__")).startswith("poolwatch."):
        entry = entry.tb_next
    error.__traceback__ = entry or error.__traceback__  # With nothing left, the fault is poolwatch's, and should show.


def _forwarder(original: FunctionType, hook: Function) -> Any:
    """Programs read parameters from a function's code, so only new code can have the same ones."""
    code = original.__code__
    names = iter(code.co_varnames)
    positional, keywords = ([next(names) for _ in range(size)] for size in (code.co_argcount, code.co_kwonlyargcount))
    rest = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    options = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    parameters = [*positional, *(rest or (["*"] if keywords else [])), *keywords, *options]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    arguments = [*positional, *rest, *(f"{name}={name}" for name in keywords), *options]
    prefix, wait = ("async ", "await ") if code.co_flags & inspect.CO_COROUTINE else ("", "")
    source = _FORWARDER.format(prefix, ", ".join(parameters), wait, ", ".join(arguments))
    namespace: dict[str, Any] = {"__name__": __name__, "__hook": hook, "__hide": hide_frames}
    exec(compile(source, HOOK_FILE, "exec"), namespace)
    forward = namespace["forward"]
    forward.__defaults__, forward.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
    return forward
