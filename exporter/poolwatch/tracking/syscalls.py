"""What the kernel says of a thread of this process. Only Linux says, and not in every sandbox."""

import os
import select
import stat
import struct
from contextlib import suppress

from poolwatch.model.threads import Wait, WaitKind
from poolwatch.tracking.sockets import wait_on_descriptor

# From the kernel's tables of system calls. In order: x86-64's number, and that of the generic table, as on arm64.
_NUMBERS = {
    "descriptor": ((0, 1, 19, 20, 42, 44, 45, 46, 47), (63, 64, 65, 66, 203, 206, 207, 211, 212)),  # read to recvmsg
    "poll": ((7, 271), (73,)),
    "idle": ((43, 288), (202, 242)),  # accept
    "lock": ((202,), (98,)),  # futex
    "sleep": ((35, 230), (101, 115)),
    "child": ((61, 247), (95, 260)),
    "file": ((72, 73, 74, 75, 257), (25, 32, 56, 82, 83)),  # fcntl, flock, fsync, fdatasync, openat
}
_COLUMN = {"x86_64": 0, "aarch64": 1}.get(os.uname().machine) if hasattr(os, "uname") else None
_CALLS = {} if _COLUMN is None else {number: name for name, tables in _NUMBERS.items() for number in tables[_COLUMN]}
_KINDS: dict[str, WaitKind] = {"idle": "idle", "child": "child", "file": "file"}
_FUTEX_PRIVATE, _TIMER_ABSTIME, _CLOCK_NANOSLEEP = 128, 1, (230, 115)
_POLLFD = struct.Struct("ihh")


def _read(native_id: int, name: str) -> list[bytes]:
    with suppress(OSError), open(f"/proc/self/task/{native_id}/{name}", "rb", 0) as file:
        return file.read().split()
    return []


def wakeups(native_id: int) -> int:
    fields = _read(native_id, "schedstat")
    return int(fields[2]) if fields else 0


def system_wait(native_id: int) -> Wait:
    """A "lock" may also be the GIL."""
    fields = _read(native_id, "syscall")
    if fields == [b"running"]:
        return Wait("computation")
    call = _CALLS.get(int(fields[0]), "") if fields else ""
    with suppress(OSError, struct.error):
        if call == "descriptor":
            return _wait_on(int(fields[1], 16))
        if call == "lock":
            return Wait("lock", is_endless=bool(int(fields[2], 16) & _FUTEX_PRIVATE) and not int(fields[4], 16))
        if call == "sleep":  # Python's own sleeps are until a given time.
            is_pythons = int(fields[0]) in _CLOCK_NANOSLEEP and int(fields[2], 16) & _TIMER_ABSTIME
            return Wait("sleep" if is_pythons else "busy")
        if call == "poll" and int(fields[2], 16) == 1:
            with open("/proc/self/mem", "rb", 0) as memory:  # Unlike a pointer, this fails cleanly.
                descriptor, events, _ = _POLLFD.unpack(os.pread(memory.fileno(), _POLLFD.size, int(fields[1], 16)))
            return _wait_on(descriptor) if events & (select.POLLIN | select.POLLOUT) else Wait()
    return Wait(_KINDS.get(call, "unknown"))


def _wait_on(descriptor: int) -> Wait:
    return wait_on_descriptor(descriptor) if stat.S_ISSOCK(os.fstat(descriptor).st_mode) else Wait("file")
