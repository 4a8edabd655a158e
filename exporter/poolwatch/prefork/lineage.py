"""What a process can tell of its origin without importing anything."""

import sys


def multiprocessing_parent() -> int | None:
    """The id of the process that started this one through multiprocessing, if one did."""
    parent_process = getattr(sys.modules.get("multiprocessing"), "parent_process", None)
    parent = parent_process and parent_process()
    return parent.pid if parent else None
