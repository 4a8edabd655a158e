"""What must fire in each drill, and what may. Any other alert is a false one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tests.drills import databases, programs, quiet_life
from tests.integrations import celery_staging
from tests.rules.shipped import override
from tests.staging import contention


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
    program: Callable | None = None  # Stages it, where the scene is not one of the demo's.
    story: str = ""  # A pattern for the status page's one critical cause.
    in_a_minute: tuple[str, ...] = ("MetadataLockPileUp", "ExecutorDeadlocked", "RetryLoop")
    lasts: int = 0  # Seconds, at least: silence proves nothing until a false alert has had its time.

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
    *("CoreTableSlowQueries", "LockWaitLong"),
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

_DJANGO = {"mysql-8.4": "mysqlclient", "postgresql": "psycopg2"}


def _django(server):
    queued, tied = ("RequestsQueued",), server != "postgresql"  # Untied, the symptom's own text arrives too.
    taken = "3 of 3 workers of `gunicorn` are taken, with 20 requests queued"
    yield Drill("django/healthy", server=server, note=_DJANGO[server], program=programs.django_at_work, lasts=120)
    yield Drill(
        "django/migration",
        ("MetadataLockPileUp", *(() if tied else queued)),
        muted=queued if tied else (),
        allowed=("ExecutorStalled", *_BEHIND_A_LOCK, "LockPileUpRecent"),
        says={
            "MetadataLockPileUp": (_IDLE_ROOT, f"in GET /checkout at {programs.CULPRIT}"),
            "RequestsQueued": (": 20. Busy workers of gunicorn: 3.", "Cause: lock-pile-up in main"),
        },
        tied=tied,
        server=server,
        note=_DJANGO[server],
        program=programs.django_behind_a_migration,
        story=rf"{taken}(?=.*[Ss]ession {{root}}\b).*{programs.CULPRIT}",
    )


_THREE_INSTANCES = Drill(
    "django/three-instances",
    ("MetadataLockPileUp",),
    muted=("RequestsQueued",),
    allowed=(*_BEHIND_A_LOCK, "ExecutorStalled", "LockPileUpRecent"),
    says={"MetadataLockPileUp": (_IDLE_ROOT, f" ({{instance}}) in GET /checkout at {programs.CULPRIT}\n")},
    server="mysql-8.4",
    program=programs.django_on_three_instances,
)


def _celery(name, scene, *delivered, **options):
    return Drill(f"celery/{name}", delivered, program=programs.celery(scene), **options)


_CELERY = (
    _celery("healthy", programs.steady_tasks, lasts=120),
    _celery("backlog", celery_staging.stage_backlog, "BrokerBacklog"),
    _celery("hung-tasks", celery_staging.stage_hung_tasks, "ExecutorStalled", allowed=("BrokerBacklog", *_QUEUING)),
    _celery(
        "subtask-deadlock",
        celery_staging.stage_subtask_deadlock,
        "ExecutorDeadlocked",
        *_NESTED,
        muted=("ExecutorStalled",),
        allowed=_QUEUING,
    ),
    # Ten seconds pass before the key has run 100 times.
    _celery(
        "retry-storm",
        partial(celery_staging.stage_retry_storm, seconds=900),
        "RetryLoop",
        muted=("OperationFailing",),
        in_a_minute=(),
    ),
)

_DATABASES = (
    Drill(
        "database/hot-row",
        ("HotRow",),
        allowed=("LockPileUpRecent", "DatabaseSlowQueries"),
        says={"HotRow": ("take turns at a row of shop.orders",)},
        server="mysql-8.4",
        program=databases.contended(contention.hot_row),
    ),
    Drill(
        "database/deadlocks",
        ("DeadlockStorm",),
        server="mysql-8.4",
        program=databases.contended(contention.deadlock_storm),
    ),
    Drill(
        "database/lock-timeouts",
        ("LockTimeoutStorm",),
        allowed=("DatabaseIdleTransaction",),
        server="mysql-8.4",
        program=databases.contended(contention.lock_timeout_storm),
    ),
    Drill(
        "database/pooler",
        ("MetadataLockPileUp",),
        muted=("ConnectionAcquireSlow", "ConnectionPoolSaturated"),
        allowed=("LockPileUpRecent", "LockWaitLong"),
        says={"MetadataLockPileUp": ("4 sessions of main", _IDLE_ROOT)},
        server="postgresql",
        program=databases.lock_behind_a_pooler,
    ),
    Drill(
        "database/standby",
        ("ReplicationBlocked",),
        allowed=("DatabaseIdleTransaction",),
        says={"ReplicationBlocked": ("behind session {root} ", "pg_terminate_backend({root})")},
        server="postgresql",
        program=databases.frozen_standby,
    ),
)


def _quiet(name, program, lasts, *allowed):
    return Drill(f"quiet-life/{name}", allowed=allowed, program=program, lasts=lasts)


_QUIET_LIFE = (
    _quiet("full-pools", quiet_life.everyday("full_pools"), 360, "ConnectionPoolSaturated"),  # The capacity warning.
    _quiet("small-http-pool", quiet_life.everyday("small_http_pool"), 60),
    _quiet("long-jobs", quiet_life.everyday("long_jobs"), 360),
    _quiet("batch", quiet_life.everyday("batch"), 360),
    _quiet("polling", quiet_life.everyday("polling"), 240),
    _quiet("job-ends", quiet_life.everyday("short_job", ends=True), 240),
    _quiet("deploy-and-scale-down", quiet_life.deploy_and_scale_down, 360),
    Drill("quiet-route", ("OperationFailing",), program=quiet_life.quiet_route_fails),
)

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
    *(drill for server in _DJANGO for drill in _django(server)),
    _THREE_INSTANCES,
    *_CELERY,
    *_DATABASES,
    *_QUIET_LIFE,
)

# The one setting of the user's own. The rules are as shipped.
OVERRIDES = [override("operation_p99_seconds", 20, job="hidden-tail/healthy-export (own budget)", operation="export")]
