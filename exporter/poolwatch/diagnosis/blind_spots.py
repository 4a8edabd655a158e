"""What cannot be seen. Each of these keeps the verdict from being "ok"."""

from collections.abc import Iterator, Sequence

from poolwatch.diagnosis.crowds import Crowds
from poolwatch.diagnosis.crowds import story as told
from poolwatch.diagnosis.findings import Finding, Link, Step
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.words import code, listed, span
from poolwatch.model.database import DatabaseSnapshot

STALE_SECONDS = 10.0
_MERGE = "Start the server with `poolwatch run`, or call `poolwatch.merge_workers()` before it forks."


def _blind(kind: str, link: Link, subject: str, headline: str, story: str, steps: Sequence[Step]) -> Finding:
    return Finding(kind, "blind", "risk", link, subject, headline, story, steps)


def _shows_work(seen: Observation) -> bool:
    """`run` finds pools that a program may never use, and their quiet says nothing of its real work."""
    if not seen.is_under_run:
        return bool(
            seen.operations or seen.event_loops or seen.executors or seen.connection_pools or seen.databases.snapshots
        )
    # A socket or an event loop alone proves nothing: a server may accept every request, and answer none.
    has_a_framework = bool(seen.process and seen.process.now.records_requests)
    if seen.operations or seen.broker_queues or any(one.now.executor or has_a_framework for one in seen.listeners):
        return True
    return any(one.now.busy or one.window.increase(lambda pool: pool.submitted) for one in seen.executors) or any(
        one.now.in_use or one.window.increase(lambda pool: pool.acquire.count) for one in seen.connection_pools
    )


def application_blind_spots(seen: Observation, crowds: Crowds, *, is_frozen: bool) -> Iterator[Finding]:
    unwatched = sorted(set(seen.process.now.unwatched)) if seen.process else []
    name_it = Step("Wrap each job in `poolwatch.operation(name)`, and it will show with whatever it waits for.")
    if failure := seen.readings[-1].failure:
        story = f"Nothing is known of its pools and operations: {failure}."
        steps = [Step("Read the thread dump, and poolwatch's log.")]
        yield _blind("application-unread", "poolwatch", "", "The application could not be read", story, steps)
    elif unwatched:
        headline = f"The workers of {listed(unwatched)} cannot be seen"
        story = "poolwatch has no integration for them, so they may be hung, and their queue may be of any length."
        yield _blind("workers-unwatched", "poolwatch", "", headline, story, [name_it])
    elif seen.is_under_run and not _shows_work(seen):
        hung = crowds.of(stack for one in crowds.unmoved() if one.kind in ("room", "lock") for stack in one.stacks)
        story = "No known server or framework has begun to serve, and none of its pools has been used lately. "
        story += told(hung, "unmoved thread") or "It may be starting, idle or hung."
        look = "Read the thread dump." if seen.process else "Read its threads with `py-spy dump`."
        steps = [Step(hung[0].why.advice if hung else look), name_it]
        yield _blind("nothing-watched", "poolwatch", "", "None of the program's work can be seen", story, steps)
    elif not _shows_work(seen):
        steps = [
            Step("Call `poolwatch.watch(pool)`, or start the program with `poolwatch run`."),
            Step("Name a database with `--db`."),
        ]
        story = "No pool, operation or database reports here, so nothing can be said of their health."
        yield _blind("nothing-watched", "poolwatch", "", "Nothing is being watched", story, steps)
    for pool in (trend.now for trend in seen.executors if trend.now.unseen):
        yield _blind(
            "executor-partly-seen",
            "executor",
            pool.name,
            f"Some tasks of executor {code(pool.name)} cannot be seen",
            "They reach its workers by a way that poolwatch does not know, so its figures are only lower bounds.",
            [Step("Read the thread dump for its workers. To count its tasks, use `poolwatch.ExecutorMeter`.")],
        )
    if seen.process and (stale := seen.process.age(seen.process.now.read_at)) > STALE_SECONDS and not is_frozen:
        yield _blind(
            "stale-worker",
            "poolwatch",
            "",
            f"A worker process has not reported for {span(stale)}",
            "It is frozen, or cannot write its file. Its figures here are from before that.",
            [
                Step(
                    "The thread dump names the process that does not answer. Read it with `py-spy dump`, or restart it."
                )
            ],
        )
    if seen.process and seen.process.now.unshared:
        yield _blind(
            "one-worker-only",
            "poolwatch",
            "",
            "Only one process of a pre-fork server can be seen",
            "The other workers' pools may be in any state.",
            [Step("Read `run`'s own endpoint." if seen.is_under_run else _MERGE)],
        )


def database_blind_spots(db: DatabaseSnapshot) -> Iterator[Finding]:
    hidden = [source for source in db.sources if not source.available]
    unread = [run for run in db.collectors if run.skipped or not run.success]
    if hidden or unread:
        gaps = [f"It cannot see {source.shows}." for source in hidden]
        gaps += (
            f"{code(run.name)} {'was skipped' if run.skipped else 'failed'}: {code(run.detail)}." for run in unread
        )
        fixes = {source.fix: source.shows for source in hidden if source.fix}
        steps = [Step(f"Lets it see {shows}.", fix) for fix, shows in fixes.items()]
        yield _blind(
            "database-partly-seen",
            "database",
            db.target,
            f"Part of database {code(db.target)} cannot be seen",
            " ".join(gaps),
            steps or [Step("`poolwatch check` says what this account can see, and how to close each gap.")],
        )
