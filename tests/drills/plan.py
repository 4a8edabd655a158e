"""What must fire in each drill, and what may. Any other alert is a false one."""

from dataclasses import dataclass, field

from tests.rules.shipped import override

WITHIN_A_MINUTE = ("MetadataLockPileUp", "ExecutorDeadlocked", "RetryLoop")


@dataclass(frozen=True)
class Drill:
    scene: str
    delivered: tuple[str, ...] = ()  # Must reach the webhook.
    muted: tuple[str, ...] = ()  # Must fire, and be held back while their cause does.
    allowed: tuple[str, ...] = ()  # True of the scene, but a matter of timing.
    says: dict[str, tuple[str, ...]] = field(default_factory=dict)  # By alert; {root} is the session to blame.
    server: str | None = None
    note: str = ""
    tied: bool = True  # The application and its database share a `database` label.
    guarded: bool = False  # A guard that only reports runs beside it.
    spared: str | None = None  # An operation that no alert may name, and whose traffic keeps the mean down.

    @property
    def name(self):
        return f"{self.scene} ({self.note})" if self.note else self.scene


_POOL = ("ConnectionPoolSaturated", "ConnectionAcquireSlow", "ConnectionAcquireTimeouts")
_FILLING = ("ExecutorBacklogGrowing", "ExecutorQueueNearlyFull", "ExecutorRejecting")
_QUEUING = ("ExecutorBacklogGrowing", "ExecutorQueueWaitHigh")
_ROUTES = ("OperationSlow", "OperationFailing", "OperationSlowAndFailing")
_BEHIND_A_LOCK = (
    *_ROUTES,
    *_QUEUING,
    *("ExecutorFailing", "ExecutorSlowAndFailing", "DatabaseSlowQueries", "DatabaseIdleTransaction"),
    "CoreTableSlowQueries",
)
_NESTED = ("ExecutorNestedSubmit",)


def _metadata_lock(scene, server, *words, tied=True, guarded=False):
    return Drill(
        scene,
        delivered=("MetadataLockPileUp", *(["GuardActed"] if guarded else []), *(() if tied else _POOL)),
        muted=_POOL if tied else (),
        allowed=(*_BEHIND_A_LOCK, "PoolwatchBlind", "LockPileUpRecent"),
        says={"MetadataLockPileUp": (".orders", *words)},
        server=server,
        note=server if tied else f"{server}, no database label",
        tied=tied,
        guarded=guarded,
    )


_IDLE_ROOT = "There is 1 root blocker:\n- session {root} (user app, "
ON_MYSQL = _metadata_lock("metadata-lock", "mysql-8.4", _IDLE_ROOT, "`KILL QUERY ", "`KILL {root};` Ends", guarded=True)
ON_POSTGRESQL = _metadata_lock(
    "metadata-lock", "postgresql", _IDLE_ROOT, "pg_cancel_backend(", "pg_terminate_backend({root})"
)
HEALTHY = Drill("healthy", server="mysql-8.4")
DEADLOCK = Drill("nested-deadlock", ("ExecutorDeadlocked", *_NESTED), ("ExecutorStalled",), _QUEUING)
LATENT = Drill("nested-deadlock/latent", _NESTED)

DRILLS = (
    HEALTHY,
    ON_MYSQL,
    ON_POSTGRESQL,
    _metadata_lock("metadata-lock", "mariadb", "The root blocker cannot be seen", "`KILL QUERY "),
    _metadata_lock(
        "metadata-lock/running-alter", "mysql-8.4", "`KILL QUERY {root};` Cancels the running ALTER", tied=False
    ),
    _metadata_lock("metadata-lock/running-alter", "postgresql", "pg_cancel_backend({root})", "the running ALTER"),
    Drill(
        "hidden-tail",
        ("OperationSlowAndFailing",),
        allowed=(*_POOL, *_ROUTES, "ExecutorFailing"),
        says={"OperationSlowAndFailing": ("Operation checkout ",)},
        spared="browse",
    ),
    Drill("hidden-tail/healthy-export", note="own budget"),
    Drill("hidden-tail/healthy-export", ("OperationSlow",), says={"OperationSlow": ("export",)}, note="no budget"),
    Drill("retry-loop", ("RetryLoop",)),
    Drill("retry-loop/hung-calls", ("ExecutorStalled", "TaskTableStuck"), allowed=_QUEUING, server="mysql-8.4"),
    Drill("queue-backlog", (*_FILLING, "ExecutorSlowAndFailing"), muted=("ExecutorQueueWaitHigh",)),
    Drill("queue-backlog/slower-tasks", (*_FILLING, "ExecutorQueueWaitHigh")),
    Drill("queue-backlog/burst"),
    Drill("queue-backlog/draining", ("ExecutorQueueWaitHigh",)),
    DEADLOCK,
    Drill(
        "nested-deadlock/latch",
        ("ExecutorStalled", *_NESTED),
        allowed=_QUEUING,
        says={"ExecutorStalled": ("Every busy worker has children queued in its own pool",)},
    ),
    LATENT,
    Drill("nested-deadlock/only-slow", _NESTED, allowed=_QUEUING),
)

# The one setting of the user's own. The rules are as shipped.
OVERRIDES = [override("operation_p99_seconds", 20, job="hidden-tail/healthy-export (own budget)", operation="export")]
