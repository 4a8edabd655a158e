"""Metrics of the watched processes. The prefix keeps them clear of prometheus-client's own process_ series."""

from poolwatch.metrics.metric import Metric, Subject
from poolwatch.model.application import ProcessSnapshot

PROCESSES: Subject[ProcessSnapshot] = Subject(
    title="Processes",
    prefix="poolwatch_process_",
    label=None,
    label_value=lambda process: process.name,
    is_live=lambda process: process.members > 0,
    metrics=(
        Metric("cpu_seconds_total", "counter", "User and system CPU time.", lambda process: process.cpu_seconds),
        Metric(
            "gc_seconds_total",
            "counter",
            "Time spent in garbage collection.",
            lambda process: process.gc_seconds,
            labels=("generation",),
        ),
        Metric("resident_memory_bytes", "gauge", "Resident memory.", lambda process: process.resident_bytes),
        Metric("threads", "gauge", "Operating-system threads.", lambda process: process.threads),
        Metric("open_files", "gauge", "Open file descriptors.", lambda process: process.open_files),
        Metric("members", "gauge", "Live processes that these figures add up.", lambda process: process.members),
        Metric(
            "staleness_seconds", "age", "Age of the stalest live process's figures.", lambda process: process.read_at
        ),
        Metric(
            "unshared",
            "gauge",
            "1 when these figures are one pre-fork process's, not the whole server's.",
            lambda process: process.unshared,
        ),
    ),
)
