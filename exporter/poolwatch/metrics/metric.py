"""One entry of the catalogue, and how it becomes a prometheus-client family."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Generic, Literal, TypeVar

from prometheus_client.metrics_core import Metric as Family
from prometheus_client.samples import Sample
from prometheus_client.utils import floatToGoString

from poolwatch.model.histogram import EDGES, Histogram

S = TypeVar("S")
# None is "cannot see", and gives no series. A mapping is keyed by the value, or values, of the metric's own labels.
Reading = float | Histogram | Mapping[Any, float] | None

_UPPER_BOUNDS = (*map(floatToGoString, EDGES), "+Inf")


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


@dataclass(frozen=True, slots=True)
class Subject(Generic[S]):
    """The metrics of one kind of snapshot."""

    title: str
    prefix: str
    label: str | None
    label_value: Callable[[S], str]
    is_live: Callable[[S], bool]  # Only what is live has gauges.
    metrics: Sequence[Metric[S]]

    def families(self, snapshots: Iterable[S], now: float) -> list[Family]:
        everyone = [({self.label: self.label_value(one)} if self.label else {}, one) for one in snapshots]
        live = [(labels, one) for labels, one in everyone if self.is_live(one)]
        families = []
        for metric in self.metrics:
            name = self.prefix + metric.name
            samples = _samples(name, metric, live if metric.type == "gauge" else everyone, now)
            if samples:
                family = Family(name.removesuffix("_total"), metric.help, metric.type)
                family.samples = samples
                families.append(family)
        return families


def _samples(name: str, metric: Metric[S], snapshots: list[tuple[dict[str, str], S]], now: float) -> list[Sample]:
    samples = []
    for labels, snapshot in snapshots:
        reading = metric.read(snapshot)
        if metric.kind == "age":
            reading = max(now - reading, 0.0) if isinstance(reading, float | int) else 0.0
        if isinstance(reading, float | int):
            samples.append(Sample(name, labels, reading))
        elif isinstance(reading, Histogram):
            bucket = f"{name}_bucket"
            for bound, count in zip(_UPPER_BOUNDS, accumulate(reading.counts), strict=True):
                samples.append(Sample(bucket, {**labels, "le": bound}, count))
            samples.append(Sample(f"{name}_count", labels, reading.count))
            samples.append(Sample(f"{name}_sum", labels, reading.seconds))
        elif reading is not None:
            for key, value in reading.items():
                own = zip(metric.labels, key if isinstance(key, tuple) else (key,), strict=True)
                samples.append(Sample(name, {**labels, **dict(own)}, value))
    return samples
