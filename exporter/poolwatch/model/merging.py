"""How snapshots that share a name combine. Each field's annotation carries its own rule."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Annotated, Any, TypeVar, get_type_hints

from poolwatch.model.histogram import Histogram


@dataclass(frozen=True, slots=True)
class Rule:
    combine: Callable[[list[Any]], Any]
    cumulative: bool = False  # It only ever grows, and outlives the pool.


def _add_histograms(histograms: list[Histogram]) -> Histogram:
    counts = zip(*(histogram.counts for histogram in histograms), strict=True)
    return Histogram(tuple(map(sum, counts)), sum(histogram.seconds for histogram in histograms))


def _add_by_key(mappings: list[Mapping[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for mapping in mappings:
        total.update(mapping)
    return dict(total)


def _of_known(choose: Callable[..., float | None]) -> Rule:
    return Rule(lambda values: choose((value for value in values if value is not None), default=None))


Total = Annotated[int, Rule(sum, cumulative=True)]
TotalSeconds = Annotated[float, Rule(sum, cumulative=True)]
TotalsByKey = Annotated[Mapping[str, float], Rule(_add_by_key, cumulative=True)]
Durations = Annotated[Histogram, Rule(_add_histograms, cumulative=True)]
Count = Annotated[int, Rule(sum)]
CountsByKey = Annotated[Mapping[str, int], Rule(_add_by_key)]
# None is unlimited or unknown, and one such member makes the whole so.
Limit = Annotated[int | None, Rule(lambda values: None if None in values else sum(values))]
Worst = Annotated[float | None, _of_known(max)]
Most = Annotated[int | None, _of_known(max)]  # For what all members see alike.
First = Annotated[str, Rule(lambda values: next(filter(None, values), ""))]
AnyMember = Annotated[bool, Rule(any)]
# A time.monotonic() reading, which all processes of a host share. Unlike an age, it stays true in a stale snapshot.
Since = Annotated[float | None, _of_known(min)]
JOINED = Rule(lambda values: tuple(chain.from_iterable(values)))


@dataclass(frozen=True, slots=True)
class Named:
    """A snapshot of everything that goes by one name."""

    name: str
    members: Count = 0  # The live ones. With none, only the cumulative fields mean anything.


N = TypeVar("N", bound=Named)


@cache
def _rules(kind: type) -> dict[str, Rule]:
    hints = get_type_hints(kind, include_extras=True)
    return {field: hint.__metadata__[0] for field, hint in hints.items() if field != "name"}


def merge(snapshots: Sequence[N]) -> N:
    """Counts add up, while ages and ratios are those of the worst member."""
    first = snapshots[0]
    if len(snapshots) == 1:
        return first
    kind: type = type(first)
    fields = {name: rule.combine([getattr(one, name) for one in snapshots]) for name, rule in _rules(kind).items()}
    return replace(first, **fields)


def merge_by_name(snapshots: Iterable[N]) -> tuple[N, ...]:
    groups: dict[str, list[N]] = {}
    for snapshot in snapshots:
        groups.setdefault(snapshot.name, []).append(snapshot)
    return tuple(map(merge, groups.values()))


def retire(snapshot: N) -> N:
    """What remains of a pool or process that has gone: its totals."""
    kind: type = type(snapshot)
    totals = {name: getattr(snapshot, name) for name, rule in _rules(kind).items() if rule.cumulative}
    return type(snapshot)(snapshot.name, **totals)
