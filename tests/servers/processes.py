"""Starting, awaiting and stopping a process of one's own."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, *, timeout=30.0, interval=0.02, ignoring=()):
    """Return the condition's first true value. Exceptions in `ignoring` count as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := condition():
                return last
        except ignoring as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"still not true after {timeout} s; the last result was {last!r}")
        time.sleep(interval)


@contextmanager
def running(command, log, *, stop=signal.SIGTERM, **options):
    """Run a command with its output in the file `log`. It and its children end with the block."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        process.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
