"""Starts the endpoint in a detached process, and then becomes the program.

Since the program keeps this process, its id, parent, terminal, signals and exit status need no forwarding.
"""

import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from poolwatch.launch.init import fork_program
from poolwatch.launch.title import set_title
from poolwatch.prefork import directory
from poolwatch.runtime.environment import DIRECTORY_VARIABLE, put_boot_first

log = logging.getLogger(__name__)


def launch(command: Sequence[str], keep: Sequence[int], serve: Callable[[int, str], object]) -> int:
    """`serve` gets the program's id and state directory, and of the descriptors only `keep` and standard error."""
    set_title("poolwatch run")
    try:
        state = directory.create()
    except OSError as error:
        log.error("poolwatch has no state directory, so the program runs unwatched: %s", error)
        return _become(command, dict(os.environ))
    if os.getpid() == 1 and (status := fork_program(unwanted=keep)) is not None:
        directory.remove(state)  # The kernel kills the endpoint as this process ends.
        return status
    _start_detached(state, keep, serve)
    environment = {**os.environ, DIRECTORY_VARIABLE: state}
    put_boot_first(environment)
    return _become(command, environment)


def _become(command: Sequence[str], environment: dict[str, str]) -> int:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, which the program would inherit.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        hint = "; put `python` before a script" if command[0].endswith(".py") else ""
        name = "a URL" if "://" in command[0] else command[0]
        print(f"poolwatch: cannot run {name}: {error.strerror}{hint}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126  # As a shell does.


def _start_detached(state: str, keep: Sequence[int], serve: Callable[[int, str], object]) -> None:
    program = os.getpid()
    # Forked twice, so that the program has no child that it did not start.
    if child := os.fork():
        with suppress(ChildProcessError):  # SIGCHLD is ignored.
            os.waitpid(child, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            from poolwatch.launch.sidecar import accompany

            accompany(program, state, keep, serve)
    finally:
        os._exit(0)
