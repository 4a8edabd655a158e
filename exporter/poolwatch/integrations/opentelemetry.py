"""`opentelemetry-instrument` puts a sitecustomize of its own first, which hands over to no other. Ours does."""

import os
from typing import Any

from poolwatch.hooks.integration import Integration
from poolwatch.hooks.patching import Function, patch
from poolwatch.runtime.environment import put_boot_first


def _before(call: Function) -> Function:
    def execl(*args: Any) -> Any:
        put_boot_first(os.environ)
        return call(*args)

    return execl


def _after(call: Function) -> Function:
    def initialize(*args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        finally:
            put_boot_first(os.environ)  # It has put its own back in front, for the program's children.

    return initialize


def _stay_first(module: Any) -> None:
    patch(module, "execl", _before)
    if hasattr(module, "initialize"):
        patch(module, "initialize", _after)


INTEGRATION = Integration(on_import={"opentelemetry.instrumentation.auto_instrumentation": _stay_first})
