"""Writes docs/metrics.md from the catalogue: python -m tests.docs.metric_reference"""

from pathlib import Path

from poolwatch.metrics.catalogue import SUBJECTS
from poolwatch.model.histogram import EDGES
from poolwatch.model.labels import MAX_NAMES, OTHER

PAGE = Path(__file__).parents[2] / "docs/metrics.md"

INTRODUCTION = f"""\
# Metrics

Generated from the catalogue in `exporter/poolwatch/metrics/` by `make docs`.

- **Absent means "cannot see".** A figure that poolwatch cannot read has no series, and is never 0.
- **Ages are computed at scrape time**, so they keep rising in a stall. They are 0 when nothing is waiting.
- **Pools and processes that share a name merge.** Counts and histograms add up. Ages, ratios and `deadlocked` are
  those of the worst member.
- **A closed or dropped pool loses its gauges and keeps its counters**, which a new pool of that name continues.
- **Labels are capped**, at {MAX_NAMES} names for each kind of pool and for operations. The excess folds into `{OTHER}`,
  and totals stay right.
- **No series holds** an application's SQL, a key, a password or a client's address.
- Histogram edges, in seconds: {", ".join(f"{edge:g}" for edge in EDGES)}.
"""


def render():
    lines = [INTRODUCTION]
    for subject in SUBJECTS:
        lines += [
            f"## {subject.title}\n",
            *([f"Every series has the label `{subject.label}`.\n"] * bool(subject.label)),
        ]
        lines += ["| Metric | Type | Other labels | Meaning |", "|---|---|---|---|"]
        for metric in subject.metrics:
            labels = ", ".join(f"`{label}`" for label in metric.labels)
            meaning = metric.help.replace("<", "&lt;")
            lines.append(f"| `{subject.prefix}{metric.name}` | {metric.type} | {labels} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render())
