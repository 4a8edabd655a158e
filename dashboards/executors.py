"""Thread pools, process pools and event loops."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.layout import board
from dashboards.levels import Level, level
from dashboards.panels import Panel, graph, headline
from dashboards.promql import BROKERS, EVENT_LOOPS, EXECUTORS, LISTENERS, PROCESSES, Subject
from dashboards.visibility import blind_spots

TITLE = "Executors"
BACKLOG = level("ExecutorBacklogGrowing", "executor_backlog_seconds")
_STALLED = level("ExecutorStalled", "executor_stalled_seconds")
_STUCK = level("ExecutorTaskStuck", "executor_stuck_seconds")


def oldest_task(pool: Subject) -> Panel:
    return headline(
        "Oldest queued task",
        "The longest that any task has now been waiting for a worker. It keeps rising in a stall.",
        "s",
        f"max({pool('oldest_queued_seconds')})",
        BACKLOG,
        blind=pool.unscraped,
    )


def stuck_executors(pool: Subject) -> Panel:
    stalled = pool("stalled_seconds")
    return headline(
        "Stuck executors",
        f"Executors that are deadlocked, or have had work queued for {_STALLED.value:g} s with no task ending.",
        "short",
        f"sum({pool('deadlocked')} == 1 or {stalled} > bool {_STALLED.value:g})",
        Level(1, _STALLED.colour, "Red: see ExecutorDeadlocked and ExecutorStalled."),
        blind=pool.unscraped,
    )


def _stuck(pool: Subject) -> list[list[Panel]]:
    running = f"max({pool('oldest_running_seconds')})"
    return [
        [
            stuck_executors(pool),
            oldest_task(pool),
            headline("Oldest running task", "The longest run under way.", "s", running, _STUCK, blind=pool.unscraped),
            blind_spots(pool),
        ],
        [
            graph(
                "Time without progress",
                "How long work has been queued with no task ending. A long queue that drains stays near 0.",
                "s",
                [pool.worst(pool("stalled_seconds"))],
                _STALLED,
            ),
            graph(
                "What busy workers wait for",
                "Busy workers that wait for a connection point to the next link. If all of them have children queued "
                "in their own pool, nothing is left to run those children.",
                "short",
                [
                    pool.total(pool("workers_busy"), "busy"),
                    pool.total(pool("workers_with_queued_children"), "with queued children"),
                    pool.total(pool("workers_waiting_for_connection"), "awaited", "connection_pool"),
                ],
            ),
            graph(
                "Nested submits and waits",
                "Tasks that submit to their own pool. It works until every worker holds a parent at once.",
                "ops",
                [
                    pool.total(pool.rate("nested_submits_total"), "submits"),
                    pool.total(pool.rate("nested_waits_total"), "waits"),
                ],
            ),
        ],
    ]


def _backlog(pool: Subject) -> list[list[Panel]]:
    submitted, size, capacity = pool.rate("tasks_submitted_total"), pool("queue_size"), pool("queue_capacity")
    completed = f"sum without (outcome) ({pool.rate('tasks_finished_total')})"
    refused = "sum without (reason) (" + pool.rate("tasks_rejected_total", 'reason="full"') + ")"
    growth = f"({submitted} + {refused} - {completed})"
    return [
        [
            graph(
                "Submitted and completed",
                "If submissions rose, there is more traffic. If completions fell, tasks got slower.",
                "ops",
                [pool.total(submitted, "submitted"), pool.total(completed, "completed")],
            ),
            graph(
                "Queue size and room left",
                "An unbounded queue has no figure for room.",
                "short",
                [pool.total(size, "queued"), pool.total(f"{capacity} - {size}", "room left")],
            ),
            graph(
                "Queue fullness",
                "The fullest bounded queue of each name.",
                "percentunit",
                [pool.worst(f"{pool('queue_fullness_ratio')} or {size} / ({capacity} > 0)")],
                level("ExecutorQueueNearlyFull", "executor_queue_fullness_ratio"),
            ),
            graph(
                "Time to full and to drain",
                "At the present rates. Shown only while a bounded queue grows, or any queue shrinks.",
                "s",
                [
                    pool.across_instances("min", f"({capacity} - ({size} > 0)) / ({growth} > 0)", "to full"),
                    pool.worst(f"({size} > 0) / -({growth} < 0)", "to drain"),
                ],
            ),
        ]
    ]


def in_front() -> list[Panel]:
    # Every worker reports the same broker, so its figures never add across instances.
    return [
        graph(
            "Accept queue",
            "Connections that wait to be accepted. The kernel drops those beyond the backlog.",
            "short",
            [LISTENERS.total(LISTENERS("queue_size"))],
        ),
        graph(
            "Oldest unaccepted connection",
            "A lower bound. No request's latency includes this wait.",
            "s",
            [LISTENERS.worst(LISTENERS("oldest_queued_seconds"))],
            level("RequestsQueued", "listener_wait_seconds"),
        ),
        graph(
            "Broker backlog",
            "Tasks that are due, and that no worker has reserved. A queue that cannot be read leaves a gap.",
            "short",
            [BROKERS.worst(BROKERS("queue_size"))],
        ),
        graph(
            "Oldest task in the broker",
            "A lower bound, where messages carry no time.",
            "s",
            [BROKERS.worst(BROKERS("oldest_queued_seconds"))],
            level("BrokerBacklog", "broker_wait_seconds"),
        ),
    ]


def _time(pool: Subject) -> list[list[Panel]]:
    average = f"{pool.rate('busy_seconds_total')} / ({pool('workers_max')} > 0)"
    return [
        [
            graph(
                "Queue wait",
                "Recorded when a task starts. In a stall the quantiles stop, and the oldest task's age rises.",
                "s",
                pool.latency("queue_wait_seconds", "oldest_queued_seconds", "oldest queued"),
                level("ExecutorQueueWaitHigh", "executor_queue_wait_seconds"),
            ),
            graph(
                "Run time",
                "Recorded when a task ends. A task that hangs shows only as the oldest running.",
                "s",
                pool.latency("run_seconds", "oldest_running_seconds", "oldest running"),
                _STUCK,
            ),
            graph(
                "Workers",
                "Busy workers, those that exist, and the most that there may be.",
                "short",
                [
                    pool.total(pool("workers_busy"), "busy"),
                    pool.total(pool("workers"), "current"),
                    pool.total(pool("workers_max"), "maximum"),
                ],
            ),
            graph(
                "Worker utilisation",
                "At each scrape, and averaged over all the time between, which also counts short bursts.",
                "percentunit",
                [pool.worst(pool("utilization_ratio"), "at scrape"), pool.worst(average, "average")],
            ),
        ]
    ]


def _failures(pool: Subject) -> list[list[Panel]]:
    return [
        [
            graph(
                "Task error rate",
                "Errors and timeouts among the tasks that ended, cancellations aside.",
                "percentunit",
                [pool.worst(pool.error_ratio("tasks_finished_total"))],
                level("ExecutorFailing", "executor_error_ratio"),
            ),
            graph(
                "Errors, timeouts and cancellations",
                "Tasks that ended without a result.",
                "ops",
                [pool.total(pool.rate("tasks_finished_total", 'outcome!="ok"'), "", "outcome")],
            ),
            graph(
                "Rejections",
                "Tasks refused because the queue was full or the executor was shut down.",
                "ops",
                [pool.total(pool.rate("tasks_rejected_total"), "", "reason")],
            ),
        ]
    ]


def _process(process: Subject) -> list[list[Panel]]:
    return [
        [
            graph(
                "CPU and garbage collection",
                "100% is one core, about all that one Python process gets. Busy workers with little CPU are waiting.",
                "percentunit",
                [
                    process.total(process.rate("cpu_seconds_total"), "CPU"),
                    process.total(process.rate("gc_seconds_total"), "garbage collection"),
                ],
            ),
            graph(
                "Memory",
                "Resident memory. It grows with an unbounded queue.",
                "bytes",
                [process.total(process("resident_memory_bytes"))],
            ),
            graph(
                "Threads and open files",
                "A steady rise is a leak, often of whole pools.",
                "short",
                [process.total(process("threads"), "threads"), process.total(process("open_files"), "open files")],
            ),
            graph(
                "Event-loop lag",
                "How late a timer ran. While a loop is blocked, only the overdue figure moves.",
                "s",
                EVENT_LOOPS.latency("lag_seconds", "blocked_seconds", "overdue now"),
                level("EventLoopBlocked", "event_loop_lag_seconds"),
            ),
        ]
    ]


def build() -> Dashboard:
    pool = EXECUTORS.narrowed_by("executor")
    rows = {
        "Is an executor stuck?": _stuck(pool),
        "Is work arriving faster than it ends?": _backlog(pool),
        "Is work waiting on a socket, or in a broker?": [in_front()],
        "Do tasks wait, or run slowly?": _time(pool),
        "Are tasks failing or refused?": _failures(pool),
        "Is the process itself the limit?": _process(PROCESSES),
    }
    return board(TITLE, "Thread pools, process pools and event loops.", [pool, EVENT_LOOPS, LISTENERS], rows)
