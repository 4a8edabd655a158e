"""Queries. They read the exporter's own series, so a dashboard works whether or not the rules are loaded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

# How long a target that Prometheus can no longer scrape is still known to have been poolwatch's.
_MEMORY = "1d"

# Each is a variable of every dashboard, and narrows the next. A target need not have the first two.
SERVICE = ("cluster", "namespace", "job")
SCOPE = (*SERVICE, "instance")
ON_TARGET = f"on ({', '.join(SCOPE)})"


@dataclass(frozen=True)
class Query:
    expr: str
    legend: str


def select(metric: str, *matchers: str, scope: Sequence[str] = SCOPE) -> str:
    return metric + "{" + ", ".join((*(f'{label}=~"${label}"' for label in scope), *matchers)) + "}"


def labelled(expr: str, label: str, value: str) -> str:
    return f'label_replace({expr}, "{label}", "{value}", "", "")'


@dataclass(frozen=True)
class Subject:
    """One kind of thing that is watched. Calling it selects one of its metrics."""

    prefix: str
    label: str  # It tells one of them from another.
    always: str  # A metric that each of them has.
    variable: str = ""  # The dashboard variable that narrows them.

    def __call__(self, name: str, *matchers: str) -> str:
        narrowing = [f'{self.label}=~"${self.variable}"'] if self.variable else []
        return select(f"poolwatch_{self.prefix}_{name}", *narrowing, *matchers)

    def narrowed_by(self, variable: str) -> "Subject":
        return replace(self, variable=variable)

    def rate(self, name: str, *matchers: str) -> str:
        return f"rate({self(name, *matchers)}[$__rate_interval])"

    def quantile(self, fraction: float, histogram: str) -> str:
        """Absent, not NaN, when nothing ended."""
        return f"(histogram_quantile({fraction}, {self.rate(f'{histogram}_bucket')}) >= 0)"

    def error_ratio(self, counter: str) -> str:
        failed, ended = self.rate(counter, 'outcome=~"error|timeout"'), self.rate(counter, 'outcome!="cancelled"')
        return f"sum without (outcome) ({failed}) / (sum without (outcome) ({ended}) > 0)"

    def worst(self, expr: str, legend: str = "", *labels: str) -> Query:
        """The worst instance's figure, which is the one that alerts: a healthy majority must not hide it."""
        return self.across_instances("max", expr, legend, *labels)

    def total(self, expr: str, legend: str = "", *labels: str) -> Query:
        return self.across_instances("sum", expr, legend, *labels)

    def across_instances(self, operator: str, expr: str, legend: str, *labels: str) -> Query:
        kept = (*SERVICE, self.label, *labels)
        names = " ".join("{{" + label + "}}" for label in kept)
        return Query(f"{operator} by ({', '.join(kept)}) ({expr})", f"{names} {legend}".strip())

    def latency(self, histogram: str, age: str, legend: str) -> list[Query]:
        """A stall records no latency, so the quantiles come with the age of what has not ended."""
        quantiles = [self.worst(self.quantile(percent / 100, histogram), f"p{percent}") for percent in (99, 95, 50)]
        return [self.worst(self(age), legend), *quantiles]

    @property
    def known(self) -> str:
        return f"last_over_time({self(self.always)}[{_MEMORY}])"

    @property
    def unscraped(self) -> str:
        """The targets that had one of these, and cannot be scraped now."""
        return f"({select('up')} == 0 and {ON_TARGET} {self.known})"


OPERATIONS = Subject("operation", "operation", "in_progress")
EXECUTORS = Subject("executor", "pool", "queue_size")
LISTENERS = Subject("listener", "listener", "queue_size")
BROKERS = Subject("broker", "queue", "unreadable")
EVENT_LOOPS = Subject("event_loop", "loop", "blocked_seconds")
CONNECTION_POOLS = Subject("connection_pool", "pool", "in_use")
DATABASES = Subject("db", "target", "up")
PROCESSES = Subject("process", "instance", "members")
GUARD = Subject("guard", "target", "watching")


def top(query: Query) -> Query:
    return replace(query, expr=f"topk(10, {query.expr})")
