"""What `run` does inside each Python process. The rest of poolwatch loads only once there is something to watch."""

import os
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from poolwatch.launch import pools
from poolwatch.launch.import_hooks import Hook, after_import
from poolwatch.prefork.member_file import DIRECTORY_VARIABLE, Membership

if TYPE_CHECKING:
    from poolwatch.instrument.books import Books

# The modules that frameworks.py acts on. It is too heavy to import just to ask.
_FRAMEWORKS = (
    "aiohttp.web_app",
    "django.core.handlers.asgi",
    "django.core.handlers.base",
    "django.core.handlers.wsgi",
    "fastapi.routing",
    "flask.app",
    "starlette.applications",
    "starlette.routing",
)


def install() -> None:
    directory = os.environ.get(DIRECTORY_VARIABLE)
    if not directory or Membership.current:
        return
    import_module("poolwatch.prefork.real_threads")
    membership = Membership(directory)

    def books() -> "Books":
        from poolwatch.api.registries import publish

        return publish(membership)

    def record_requests(module: Any) -> None:
        import_module("poolwatch.launch.frameworks").record_requests(module, books())

    hooks: dict[str, Hook] = {
        **{name: partial(hook, books) for name, hook in pools.HOOKS.items()},
        **dict.fromkeys(_FRAMEWORKS, record_requests),
        # For a program that watches no pool, but calls `operation` or a meter itself.
        "poolwatch.api.registries": lambda registries: registries.publish(membership),
    }
    after_import(hooks)
