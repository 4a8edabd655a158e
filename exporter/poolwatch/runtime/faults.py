"""Telling of a fault inside someone else's program, without touching its logging."""

import os

_told: set[str] = set()


def tell_once(what: str, error: BaseException) -> None:
    if what in _told:
        return
    _told.add(what)
    # Another library's message may quote a connection string.
    plain = isinstance(error, OSError | ImportError) or type(error).__module__ == "poolwatch.errors"
    why = str(error) if plain else type(error).__name__
    try:
        os.write(2, f"poolwatch: {what}: {why}\n".encode(errors="replace"))
    except OSError:
        return  # The program has closed its standard error.
