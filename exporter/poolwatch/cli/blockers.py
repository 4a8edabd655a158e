"""`poolwatch blockers`: the lock tree now, and the statements that would release it. It runs none of them."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from poolwatch.cli.collect_once import collect_once, heading
from poolwatch.cli.options import add_database_arguments
from poolwatch.cli.terminal import print_lines
from poolwatch.diagnosis.lock_tree import (
    Node,
    commonest_statement,
    identity,
    is_deadlocking,
    lock_name,
    lock_tree,
    pile_ups,
    suspects,
    walk,
)
from poolwatch.diagnosis.remedies import DEADLOCK_ADVICE, HOT_ROW_ADVICE, Remedy, remedies
from poolwatch.diagnosis.words import count, rate
from poolwatch.model.database import PREPARED, DatabaseSnapshot, LockWait

MAX_SUSPECTS = 10
_SESSION_FIELDS = ("user", "state", "seconds", "statement", "program", "host", "is_backup", "rows_changed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_database_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with every waiting session's id")


def run(options: argparse.Namespace) -> int:
    databases = collect_once(options, detail=True, task_tables=False)
    if options.json:
        print(json.dumps({"targets": [_as_json(db) for db in databases]}, indent=2))
    else:
        print_lines(line for db in databases for line in _report(db))
    return int(any(db.down for db in databases))


def _blind_spots(db: DatabaseSnapshot) -> list[str]:
    return [
        *(
            f"cannot see {source.shows}; `poolwatch check` gives the fix"
            for source in db.sources
            if not source.available
        ),
        *(f"{one.name} was not read: {one.detail}" for one in db.collectors if one.skipped or not one.success),
    ]


def _report(db: DatabaseSnapshot) -> Iterator[str]:
    yield heading(db)
    if db.down:
        return
    blind_spots = _blind_spots(db)
    if db.role == "pooler":
        yield from _pooler_lines(db)
        yield from (f"Note: {spot}" for spot in blind_spots)
        return
    if waiting := [f"{number} for {kind} locks" for kind, number in db.locks.by_kind.items() if number]:
        yield f"Sessions waiting: {', '.join(waiting)}."
    else:
        yield "No waiting session can be seen." if blind_spots else "No session is waiting for a lock."
    if is_deadlocking(db):
        cycle = ", ".join(map(str, sorted(db.locks.deadlocked)))
        yield from ("", f"DEADLOCK, sessions {cycle} wait for each other's rows until the server rolls one back")
        yield from (f"  {advice}" for advice in DEADLOCK_ADVICE)
    for depth, node in walk(
        [one for one in lock_tree(db) if not (one.wait and one.wait.turnover and is_deadlocking(db))]
    ):
        if depth == 0:
            yield ""
        yield from _hot_row_lines(db, node.wait) if node.wait and node.wait.turnover else _lines(node, depth)
    if db.replication_waits:
        yield from ("", "Replication is among those that wait, so this replica is falling behind.")
    if unproven := suspects(db):
        yield from ("", f"Suspects, any of which may be innocent ({len(unproven)}):")
        for session in unproven[:MAX_SUSPECTS]:
            yield from _lines(Node((session.id,), session), depth=1)
    for pile_up in pile_ups(db):
        if found := remedies(pile_up):
            waiters = count(len(pile_up.waiters), "session")
            yield from (
                "",
                f"For {waiters} behind {_lock(pile_up.root_wait)}, choose one, the cheapest first. None has been run.",
            )
            for remedy in found:
                yield "  " + "  ".join(filter(None, (remedy.statement, f"-- {remedy.text}")))
    if blind_spots:
        yield ""
        yield from (f"Note: {spot}" for spot in blind_spots)


def _pooler_lines(db: DatabaseSnapshot) -> Iterator[str]:
    for pool in db.pools:
        if pool.oldest_waiter_at is not None:
            clients, seconds = count(pool.waiters, "client"), int(db.read_at - pool.oldest_waiter_at)
            yield f"{pool.name}: {clients} waiting, up to {seconds} s, for {count(pool.in_use, 'connection')} in use"
    yield "A pooler holds no locks. Those are on the server behind it."


def _hot_row_lines(db: DatabaseSnapshot, queue: LockWait) -> Iterator[str]:
    yield (
        f"HOT ROW, {count(len(queue.sessions), 'session')} taking turns at {_lock(queue)},"
        f" up to {int(queue.oldest_seconds)} s, served at {rate(queue.turnover or 0)} or more"
    )
    if statement := commonest_statement(db, queue):
        yield f"  commonest: {statement}"
    yield "  No one session is to blame."
    yield from (f"  {advice}" for advice in HOT_ROW_ADVICE)


def _lines(node: Node, depth: int) -> Iterator[str]:
    indent = "    " * depth
    yield indent + _headline(node, is_top=depth == 0)
    if node.session and node.session.statement:
        lead = "last ran: " if node.session.state.startswith("idle") else "oldest: " if len(node.ids) > 1 else ""
        yield f"{indent}  {lead}{node.session.statement}"


def _headline(node: Node, *, is_top: bool) -> str:
    if not node.ids:
        return f"Blocker unknown, holding up {node.held_up}"
    session = node.session
    if len(node.ids) > 1:
        parts = [f"{len(node.ids)} sessions"]
    else:
        parts = ["prepared transaction" if node.ids == (PREPARED,) else f"session {node.ids[0]}"]
        parts += identity(session) if session else ()
    if node.wait:
        parts.append(f"waiting for {_lock(node.wait)}")
    elif session and session.state != "prepared":
        parts.append(session.state.replace("_", " "))
    if session and session.seconds is not None:
        parts.append(f"{'up to ' * (len(node.ids) > 1)}{int(session.seconds)} s")
    if node.held_up:
        parts.append(f"holding up {node.held_up}")
    return "ROOT " * is_top + ", ".join(parts)


def _lock(wait: LockWait) -> str:
    name = ".".join(filter(None, (wait.schema, wait.table)))
    return f"{lock_name(wait.kind)} on {name}" if name else lock_name(wait.kind)


def _as_json(db: DatabaseSnapshot) -> dict[str, Any]:
    return {
        "target": db.target,
        "down": db.down and asdict(db.down),
        "waiters": dict(db.locks.by_kind),
        "tree": [_node_as_json(node) for node in lock_tree(db)],
        "suspects": [_node_as_json(Node((one.id,), one)) for one in suspects(db)],
        "remedies": [
            _remedy_as_json(one, number) for number, pile_up in enumerate(pile_ups(db), 1) for one in remedies(pile_up)
        ],
        "pools": [{"name": one.name, "in_use": one.in_use, "waiters": one.waiters} for one in db.pools],
        "blind_spots": _blind_spots(db),
    }


def _remedy_as_json(remedy: Remedy, pile_up: int) -> dict[str, Any]:
    fields = ("action", "session_id", "statement", "effect", "cleanup", "loses_work")
    return {"pile_up": pile_up, "cost": remedy.cost.name.lower(), **{name: getattr(remedy, name) for name in fields}}


def _node_as_json(node: Node) -> dict[str, Any]:
    return {
        "sessions": node.ids,
        **{field: getattr(node.session, field, None) for field in _SESSION_FIELDS},
        "waits_for": node.wait and {"kind": node.wait.kind, "schema": node.wait.schema, "table": node.wait.table},
        "turnover": node.wait and node.wait.turnover,
        "held_up": node.held_up,
        "children": [_node_as_json(child) for child in node.children],
    }
