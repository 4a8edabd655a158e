"""Metadata, global and user locks, from MariaDB's metadata_lock_info plugin.

It lists only what is held. What each waiter wants is worked out from its statement, and counts only where
something held or wanted would indeed stop it.
"""

import re
from collections import defaultdict

from poolwatch.databases.mysql import lock_modes as modes
from poolwatch.databases.mysql.activity import Activity
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.lock_modes import Key, Queue
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.mysql.values import numbers, text
from poolwatch.databases.statements import Table, kind_of
from poolwatch.model.database import LockWait

_HELD = """
    SELECT LOCK_TYPE, CAST(TABLE_SCHEMA AS BINARY), CAST(TABLE_NAME AS BINARY), LOCK_MODE, GROUP_CONCAT(THREAD_ID)
    FROM information_schema.METADATA_LOCK_INFO GROUP BY 1, 2, 3, 4"""
_OBJECT_TYPES = {"Table metadata lock": "TABLE", "Backup lock": "BACKUP", "User lock": "USER LEVEL LOCK"}
_BACKUP: Key = ("BACKUP", "", "")
_LOCK_TYPE = re.compile(r"\b(READ|WRITE)(?: LOCAL| CONCURRENT)? ?(?:,|;|$|(?:NO)?WAIT\b)")
_LOCK_NAME = re.compile(r"""GET_LOCK\s*\(\s*['"]([^'"\\]*)['"]\s*,""", re.IGNORECASE)


def read_inferred_waits(connection: Connection, summary: SessionSummary, activity: Activity) -> list[LockWait]:
    """Of the waiters whose statements `activity` has read."""
    queues: dict[Key, Queue] = defaultdict(Queue)
    holdings: dict[int, dict[Key, str]] = defaultdict(dict)
    for lock_type, schema, name, raw_mode, owners in connection.query(_HELD):
        key, mode = (_OBJECT_TYPES.get(lock_type, lock_type), text(schema), text(name)), raw_mode.removeprefix("MDL_")
        queues[key].held[mode] = [owner for owner in numbers(owners) if owner in summary.group_of]
        for owner in queues[key].held[mode]:
            holdings[owner][key] = mode

    waiting = summary.waiting_for("metadata", "global", "user")
    statements = {session: one for session, one in activity.statements.items() if session in waiting}
    # Strong requests are placed first, since the others queue behind them.
    for session in sorted(statements, key=lambda one: (kind_of(statements[one].text) not in ("ddl", "lock"), one)):
        statement = statements[session]
        match summary.group_of[session].waiting_for:
            case "metadata":
                requests = _table_requests(statement.text, activity.tables_of(statement), holdings[session])
            case "global":
                requests = [(_BACKUP, mode) for mode in _backup_modes(statement.text, holdings[session].get(_BACKUP))]
            case _:
                names = _LOCK_NAME.findall(statement.raw)
                requests = [(("USER LEVEL LOCK", name, ""), modes.SNW) for name in names]
        for key, mode in requests:
            if key in queues and queues[key].ahead_of(mode) - {session}:
                queues[key].wanted.setdefault(mode, []).append(session)
                break
    return list(modes.waits_at(queues))


def _table_requests(statement: str, tables: list[Table], held: dict[Key, str]) -> list[tuple[Key, str]]:
    kind, upper = kind_of(statement), statement.upper()
    if kind == "ddl" and (altering := [key for key, mode in held.items() if mode in (modes.SU, modes.SNW)]):
        return [(key, modes.X) for key in altering if key[0] == "TABLE"]
    keys = [("TABLE", *table) for table in tables]
    if upper.startswith(("DROP", "RENAME", "TRUNCATE")) and " INDEX " not in upper:
        wanted = [modes.X] * len(keys)
    elif upper.startswith("ALTER") and " TRUNCATE PARTITION " in upper:
        wanted = [modes.X]  # Unlike other ALTERs, it asks for this from the start.
    elif upper.startswith("LOCK"):
        # It opens every table first. Only then does it keep writers from those that it reads.
        locks = list(zip(keys, _LOCK_TYPE.findall(upper), strict=False))
        opening = [(key, modes.SNRW if word == "WRITE" else modes.SR) for key, word in locks if key not in held]
        return opening or [(key, modes.SRO) for key, word in locks if word == "READ" and held[key] == modes.SR]
    elif kind == "lock":
        wanted = [modes.SR] * len(keys)
    else:
        # When in doubt the weaker mode is taken, which can only blame fewer sessions.
        writes = kind == "other" or upper.endswith("FOR UPDATE")
        first = modes.SU if upper.startswith("ALTER") else modes.SW if writes else modes.SR
        wanted = [first] + [modes.SR] * len(keys)
    return [(key, mode) for key, mode in zip(keys, wanted, strict=False) if key not in held]


def _backup_modes(statement: str, held: str | None) -> list[str]:
    """In the order in which it would ask for them."""
    upper = statement.upper()
    if upper.startswith("BACKUP"):
        return []  # Each stage wants a different mode.
    if upper.startswith("FLUSH"):
        return [modes.BACKUP_COMMIT_LOCK if held == modes.BACKUP_READ_LOCK else modes.BACKUP_READ_LOCK]
    if kind_of(statement) == "ddl":
        return ["BACKUP_DDL"]
    return ["BACKUP_COMMIT"] if held or upper.startswith(("COMMIT", "XA")) else [modes.BACKUP_WRITE, "BACKUP_COMMIT"]
