"""Hooking a function that native code already holds, so that no name can be bound to another."""

import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from types import CodeType, FunctionType
from typing import Any

from poolwatch.hooks.patching import HOOK_FILE, Function, hide_frames

# It runs with the function's own globals, so what it needs of poolwatch takes the place of two constants.
_FORWARDER = """
def enclose({cells}):
    def forward{parameters}:
        if False:
            [{cells}]
        __hook, __hide = "hook", "hide"
        try:
            return __hook({arguments})
        except:
            __hide()
            raise
"""
_ARGUMENTS: dict[int, str] = {
    Parameter.VAR_POSITIONAL: "*{0}",
    Parameter.KEYWORD_ONLY: "{0}={0}",
    Parameter.VAR_KEYWORD: "**{0}",
}


def patch_in_place(function: FunctionType, make_hook: Callable[[Function], Function]) -> None:
    """Have it call `make_hook(original)`. It keeps its identity, signature, source and tracebacks."""
    code = function.__code__
    original = FunctionType(code, function.__globals__, function.__name__, closure=function.__closure__)
    hook: Any = make_hook(original)
    hook.__code__ = hook.__code__.replace(co_filename=HOOK_FILE)
    signature = inspect.signature(original)  # It has no defaults or annotations.
    arguments = (_ARGUMENTS.get(one.kind, "{0}").format(one.name) for one in signature.parameters.values())
    source = _FORWARDER.format(cells=", ".join(code.co_freevars), parameters=signature, arguments=", ".join(arguments))
    forward = _inner(_inner(compile(source, HOOK_FILE, "exec")))
    function.__code__ = forward.replace(
        co_consts=tuple((hook, _hide_forwarder) if one == ("hook", "hide") else one for one in forward.co_consts),
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_filename=code.co_filename,
        co_firstlineno=code.co_firstlineno,
    )


def _inner(code: CodeType) -> CodeType:
    return next(one for one in code.co_consts if isinstance(one, CodeType))


def _hide_forwarder() -> None:
    if (error := sys.exception()) and error.__traceback__:
        error.__traceback__ = error.__traceback__.tb_next
        hide_frames(error)
