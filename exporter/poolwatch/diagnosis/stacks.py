"""Thread dumps, grouped by pool and by identical stack."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from poolwatch.model.threads import ThreadStack

_MACHINERY = re.compile(
    r"^<|[/\\](lib(64)?/python3[.\dt]*|Lib)[/\\](?!\w+-packages)|poolwatch[/\\](tracking|integrations|hooks|api)[/\\]"
)


@dataclass(frozen=True, slots=True)
class StackGroup:
    pool: str  # Empty for threads that run no watched executor's task.
    frames: tuple[str, ...]  # Outermost first. Empty where they could not be read.
    threads: tuple[ThreadStack, ...]
    unmoved: int  # How many had this very stack in every sample.
    pool_threads: int


def group_stacks(samples: Sequence[Sequence[ThreadStack]]) -> list[StackGroup]:
    """The last sample's threads: pools by name and then the rest, and within each the commonest stack first."""
    *earlier, latest = samples
    unmoved = set(latest).intersection(*earlier)
    members = defaultdict(list)
    for thread in latest:
        members[thread.pool, thread.frames].append(thread)
    sizes = Counter(thread.pool for thread in latest)
    groups = (
        StackGroup(pool, frames, tuple(threads), len(unmoved.intersection(threads)) if frames else 0, sizes[pool])
        for (pool, frames), threads in members.items()
    )
    return sorted(groups, key=lambda group: (not group.pool, group.pool, -len(group.threads), group.frames))


def own_frames(frames: Sequence[str]) -> list[str]:
    """Innermost first: the application's frames; failing those, its libraries'; failing those, Python's."""
    beyond_python = [frame for frame in frames if not _MACHINERY.search(frame)]
    own = [frame for frame in beyond_python if "-packages" not in frame]
    return (own or beyond_python or list(frames))[::-1]
