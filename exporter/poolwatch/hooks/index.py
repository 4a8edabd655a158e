"""The index of integrations. Each file is named for its library's package, and is loaded on first need."""

from __future__ import annotations

import os
from importlib import import_module

TYPE_CHECKING = False  # Every Python process under `run` loads this, and importing typing would slow its start.
if TYPE_CHECKING:
    from collections.abc import Iterator

    from poolwatch.hooks.integration import Integration

_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "integrations")
PACKAGES = frozenset(name.removesuffix(".py") for name in os.listdir(_FOLDER) if name[0] not in "_.")
LOADED: dict[str, Integration] = {}


def integration_for(module: str) -> Integration | None:
    """That of the library to which a module belongs. Loading it does not import the library."""
    package = module.partition(".")[0]
    if package in PACKAGES and package not in LOADED:
        file = import_module(f"poolwatch.integrations.{package}")
        # One that is still being imported, further up this stack, has none yet.
        if integration := getattr(file, "INTEGRATION", None):
            LOADED[package] = integration
    return LOADED.get(package)


def integrations_of(instance: object) -> Iterator[tuple[type, Integration]]:
    """Each of its classes that belongs to a known library, the most derived first."""
    for kind in type(instance).__mro__:
        if integration := integration_for(kind.__module__):
            yield kind, integration
