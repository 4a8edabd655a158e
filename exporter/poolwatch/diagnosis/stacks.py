"""Thread dumps, grouped by pool and by identical stack."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from poolwatch.model.threads import ThreadStack


@dataclass(frozen=True, slots=True)
class StackGroup:
    pool: str  # Empty for threads that run no watched executor's task.
    frames: tuple[str, ...]  # Outermost first. Empty where they could not be read.
    threads: tuple[ThreadStack, ...]
    unmoved: int  # How many had this very stack in every sample.
    pool_threads: int

    @property
    def size(self) -> int:
        return size(self.threads)


def size(stacks: Sequence[ThreadStack]) -> int:
    return sum(stack.stands_for for stack in stacks)


def group_stacks(samples: Sequence[Sequence[ThreadStack]]) -> list[StackGroup]:
    """The last sample's threads: pools by name and then the rest, and within each the commonest stack first."""
    *earlier, latest = samples
    before = [{one.key: one.frames for one in sample} for sample in earlier]
    members = defaultdict(list)
    sizes: Counter[str] = Counter()
    for thread in latest:
        members[thread.pool, thread.frames].append(thread)
        sizes[thread.pool] += thread.stands_for
    groups = []
    for (pool, frames), threads in members.items():
        unmoved = [one for one in threads if frames and all(sample.get(one.key) == frames for sample in before)]
        groups.append(StackGroup(pool, frames, tuple(threads), size(unmoved), sizes[pool]))
    return sorted(groups, key=lambda group: (not group.pool, group.pool, -group.size, group.frames))
