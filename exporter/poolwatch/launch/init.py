"""Being process 1, as in a container. The kernel gives it every orphan, and no signal that it has not asked for."""

import os
import signal
import sys
from collections.abc import Iterable

_FROM_THE_KERNEL = 0x80  # SI_KERNEL
# A terminal sends these to its whole foreground group, so the program already has them.
_KEYBOARD = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH, signal.SIGTTIN, signal.SIGTTOU)


def fork_program(unwanted: Iterable[int]) -> int | None:
    """Returns None in a child that is to become the program; and in this process, once that has ended, its status."""
    assert sys.platform == "linux"
    signals = signal.valid_signals()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    program = os.fork()
    if not program:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return None
    for descriptor in unwanted:
        os.close(descriptor)
    while True:
        received = signal.sigwaitinfo(signals)
        if received.si_signo == signal.SIGCHLD:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == program:
                    code = os.waitstatus_to_exitcode(ended[1])
                    return code if code >= 0 else 128 - code  # Process 1 cannot die of its own signal.
        elif not (received.si_code == _FROM_THE_KERNEL and received.si_signo in _KEYBOARD):
            os.kill(program, received.si_signo)
