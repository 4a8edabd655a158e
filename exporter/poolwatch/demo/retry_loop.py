"""Workers that take their tasks from a table, and go wrong without an error."""

from datetime import timedelta
from itertools import count

from sqlalchemy import Column, DateTime, Index, Integer, MetaData, String, Table, func, select

from poolwatch.databases.target import TaskTable
from poolwatch.demo.stage import Dial, Stage, offer

TASKS = Table(
    "tasks",
    MetaData(),
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("status", String(16)),
    Column("version", Integer),
    Column("updated_at", DateTime(timezone=True), default=func.now(), onupdate=func.now()),
    Index("by_status", "status", "updated_at"),
)


class Billing:
    def __init__(self, stage: Stage, *, on_server: bool) -> None:
        self.stage = stage
        self.provider_seconds: float | None = 0.007
        self.engine = stage.server_pool("tasks", 10) if on_server else stage.sqlite_pool("tasks", 10)
        TASKS.create(self.engine)
        if on_server:
            with self.engine.connect() as connection:
                schema = connection.dialect.default_schema_name or ""
            stage.task_tables.append(TaskTable(schema, "tasks", "status", "updated_at", ("PENDING",), ("PROCESSING",)))
        self._ids = count(1)
        self._workers = stage.executor("billing", 5, max_queue=10_000)
        stage.repeat(Dial(1), self.accept)

    def accept(self, version: int = 0) -> None:
        task = next(self._ids)
        with self.engine.begin() as connection:
            connection.execute(TASKS.insert().values(id=task, status="PENDING", version=version))
        offer(self._workers, lambda: self._work(task))

    def _work(self, task: int) -> None:
        done = False
        while not done and not self.stage.ending.is_set():
            with self.stage.operation("charge", key=f"task-{task}"):
                self._set_status(task, "PROCESSING")
                self._call_provider()
                done = self._set_status(task, "DONE")

    def _call_provider(self) -> None:
        self.stage.pause(self.provider_seconds)

    def _set_status(self, task: int, status: str) -> bool:
        with self.engine.begin() as connection:
            # On a row of any other version this changes nothing, and raises nothing.
            update = TASKS.update().where(TASKS.c.id == task, TASKS.c.version == 0).values(status=status)
            return connection.execute(update).rowcount > 0


def silent_update_failure(stage: Stage) -> None:
    billing = Billing(stage, on_server=False)
    stage.at_onset.append(lambda: billing.accept(version=1))


def hung_calls(stage: Stage) -> None:
    billing = Billing(stage, on_server=stage.db is not None)

    def hang() -> None:
        billing.provider_seconds = None
        with billing.engine.begin() as connection:  # So that nobody has to wait ten minutes for an old row.
            claimed = connection.execute(select(func.now())).scalar_one() - timedelta(minutes=10)
            connection.execute(TASKS.insert().values(id=0, status="PROCESSING", version=0, updated_at=claimed))

    stage.at_onset.append(hang)
