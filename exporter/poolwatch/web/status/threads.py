"""/debug/threads: where every thread is, as text."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from poolwatch.diagnosis.stacks import StackGroup
from poolwatch.diagnosis.words import printable
from poolwatch.monitor.stacks import DUMP_SAMPLES, GAP_SECONDS

_NAMES_SHOWN = 5
_UNREADABLE = (
    "No stack: the process did not answer, or it runs without the GIL, where only 100 threads can be read safely. "
    "py-spy dump --pid PID reads stacks from outside."
)


def as_text(groups: Sequence[StackGroup]) -> str:
    return "".join(f"{printable(line)}\n" for line in _lines(groups))


def _lines(groups: Sequence[StackGroup]) -> Iterator[str]:
    yield f"{sum(group.size for group in groups)} threads and tasks, most recent call last."
    yield f"Unmoved: the same stack in {DUMP_SAMPLES} samples, {GAP_SECONDS:g} s apart, if not the same task."
    if any(one.stands_for > 1 for group in groups for one in group.threads):
        yield "There are too many to read them all, so the counts are scaled up from an even sample."
    for pool, of_pool in groupby(groups, attrgetter("pool")):
        yield from ("", f"== Busy workers of {pool} ==" if pool else "== Other threads, and idle workers ==")
        for group in of_pool:
            count = group.size
            share = f"{count} of {group.pool_threads} ({count / group.pool_threads:.0%})"
            names = [
                f"{one.name or one.ident or 'every thread'} (pid {one.pid})" for one in group.threads[:_NAMES_SHOWN]
            ]
            more = f" and {count - len(names)} more" if count > len(names) else ""
            yield from ("", f"{share}{f', {group.unmoved} unmoved' if group.frames else ''}: {', '.join(names)}{more}")
            if (wait := group.threads[0].wait).kind != "unknown":
                yield " ".join(filter(None, ("    Wait:", wait.kind, wait.name, wait.peer)))
            yield from (f"    {frame}" for frame in group.frames or [_UNREADABLE])
