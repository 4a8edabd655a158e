"""One entry of the catalogue, and how it becomes a prometheus-client family."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, repeat
from typing import Any, Generic, Literal, TypeVar

from prometheus_client.metrics_core import Metric as Family
from prometheus_client.samples import Sample

from poolwatch.model.histogram import EDGES, Histogram

S = TypeVar("S")
# None is "cannot see", and gives no series. A mapping is keyed by the value, or values, of the metric's own labels.
Reading = float | Histogram | Mapping[Any, float] | None

_UPPER_BOUNDS = [{"le": bound} for bound in (*map(str, EDGES), "+Inf")]
# Floats that are summed in a new order can differ in the last place, and Prometheus takes any dip for a reset.
_DIGITS = 6


@dataclass(frozen=True, slots=True)
class Metric(Generic[S]):
    name: str  # After the subject's prefix. A counter's ends in _total.
    kind: Literal["counter", "gauge", "histogram", "age"]  # An age is a gauge, read as the instant that it began.
    help: str
    read: Callable[[S], Reading]
    labels: tuple[str, ...] = ()

    @property
    def type(self) -> str:
        return "gauge" if self.kind == "age" else self.kind


@dataclass
class _Owner(Generic[S]):
    snapshot: S
    labels: dict[str, str]
    is_partial: bool

    @cached_property
    def bucket_labels(self) -> list[dict[str, str]]:
        return [self.labels | bound for bound in _UPPER_BOUNDS]


@dataclass(frozen=True, slots=True)
class Subject(Generic[S]):
    """The metrics of one kind of snapshot."""

    title: str
    prefix: str
    label: str | None
    label_value: Callable[[S], str]
    is_live: Callable[[S], bool]  # Only what is live has gauges.
    metrics: Sequence[Metric[S]]
    is_partial: Callable[[S], bool] = lambda snapshot: False  # Its gauges are lower bounds, so a 0 would say nothing.

    def family(self, metric: Metric[S]) -> Family:
        return Family((self.prefix + metric.name).removesuffix("_total"), metric.help, metric.type)

    def families(self, snapshots: Iterable[S], now: float) -> Iterator[Family]:
        """One at a time, so that each is rendered and freed before the next is built."""
        everyone = [
            _Owner(one, {self.label: self.label_value(one)} if self.label else {}, self.is_partial(one))
            for one in snapshots
        ]
        live = [owner for owner in everyone if self.is_live(owner.snapshot)]
        for metric in self.metrics:
            name = self.prefix + metric.name
            samples = _samples(name, metric, live if metric.type == "gauge" else everyone, now)
            if samples:
                family = self.family(metric)
                family.samples = samples
                yield family


def _samples(name: str, metric: Metric[S], owners: list[_Owner[S]], now: float) -> list[Sample]:
    samples: list[Sample] = []
    is_age = metric.kind == "age"
    for owner in owners:
        labels, reading = owner.labels, metric.read(owner.snapshot)
        if is_age:
            reading = now - reading if isinstance(reading, (float, int)) and reading < now else 0
        if isinstance(reading, (int, float)):
            if reading or not (owner.is_partial and metric.type == "gauge"):
                samples.append(Sample(name, labels, reading and round(reading, _DIGITS)))
        elif isinstance(reading, Histogram):
            counts = list(accumulate(reading.counts))
            samples += map(Sample, repeat(f"{name}_bucket"), owner.bucket_labels, counts)
            samples.append(Sample(f"{name}_count", labels, counts[-1]))
            samples.append(Sample(f"{name}_sum", labels, round(reading.seconds, _DIGITS)))
        elif reading:
            for key, value in reading.items():
                own = dict(zip(metric.labels, key, strict=True)) if isinstance(key, tuple) else {metric.labels[0]: key}
                samples.append(Sample(name, labels | own, round(value, _DIGITS)))
    return samples
