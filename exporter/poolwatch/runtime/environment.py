"""How `run` reaches each Python process that the program starts."""

import os
from collections.abc import MutableMapping

DIRECTORY_VARIABLE = "POOLWATCH_STATE_DIRECTORY"
_BOOT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "launch", "boot")


def put_boot_first(environment: MutableMapping[str, str]) -> None:
    """Python imports the first sitecustomize on its path."""
    path = environment.get("PYTHONPATH")
    others = [entry for entry in path.split(os.pathsep) if entry != _BOOT] if path else []
    environment["PYTHONPATH"] = os.pathsep.join([_BOOT, *others])
