"""What `ps` shows of poolwatch's own processes. They are forks of the command, whose line may hold a password."""

from contextlib import suppress


def set_title(title: str) -> None:
    """On Linux, the line is read from the process's own memory, between two addresses that proc(5) gives."""
    with suppress(OSError), open("/proc/self/stat", "rb") as status, open("/proc/self/mem", "r+b", 0) as memory:
        start, end = map(int, status.read().rpartition(b")")[2].split()[45:47])
        memory.seek(start)
        memory.write(title.encode()[: end - start - 1].ljust(end - start, b"\0"))
