"""The endpoint's process. It lives exactly as long as the program, however that ends, and then cleans up."""

import logging
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from poolwatch.prefork import directory

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


def accompany(program: int, state: str, keep: Sequence[int], serve: Callable[[int, str], object]) -> None:
    # A service manager may signal every process at once, and a graceful shutdown is worth watching to its end.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    _let_go_of_descriptors(keep)
    ending = threading.Thread(target=_end_with, args=(program, state), name="poolwatch-ending")
    ending.start()
    try:
        serve(program, state)
    except Exception:
        log.exception("poolwatch's endpoint failed, and the program goes on without it")
    ending.join()


def _let_go_of_descriptors(keep: Sequence[int]) -> None:
    """A pipe or socket of the program's must close when the program closes it."""
    for name in os.listdir("/dev/fd"):
        if int(name) not in (2, *keep):
            with suppress(OSError):  # One was the listing's own.
                os.close(int(name))
    for _ in (0, 1):
        os.open(os.devnull, os.O_RDWR)


def _end_with(program: int, state: str) -> None:
    try:
        _wait_for(program)
        logging.disable()  # A scrape under way is about to find the directory gone.
        directory.remove(state)
    finally:
        os._exit(0)


def _wait_for(program: int) -> None:
    try:
        select.select([os.pidfd_open(program)], [], [])
    except ProcessLookupError:
        return
    except (AttributeError, OSError):  # Not Linux, or a sandbox that forbids the call.
        import psutil

        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(program)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_POLL_SECONDS)
