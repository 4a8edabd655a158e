"""Which metadata locks stop which. The server lists holders and waiters, but not who waits for whom."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from poolwatch.databases.mysql.values import table_label
from poolwatch.model.database import LockKind, LockWait

IX, S, SH, SR, SW = "INTENTION_EXCLUSIVE", "SHARED", "SHARED_HIGH_PRIO", "SHARED_READ", "SHARED_WRITE"
SWLP, SU, SRO, SNW = "SHARED_WRITE_LOW_PRIO", "SHARED_UPGRADABLE", "SHARED_READ_ONLY", "SHARED_NO_WRITE"
SNRW, X = "SHARED_NO_READ_WRITE", "EXCLUSIVE"

# MariaDB has one backup lock in place of MySQL's global and commit locks.
BACKUP_WRITE, BACKUP_READ_LOCK, BACKUP_COMMIT_LOCK = "BACKUP_TRANS_DML", "BACKUP_FTWRL1", "BACKUP_FTWRL2"
_READ_LOCKS = {BACKUP_READ_LOCK, BACKUP_COMMIT_LOCK}
_WRITES = {BACKUP_WRITE, "BACKUP_DML", "BACKUP_SYS_DML", "BACKUP_DDL", "BACKUP_ALTER_COPY"}
_BACKUP_WRITERS_WAIT_FOR = {
    **dict.fromkeys(_WRITES, _READ_LOCKS),
    "BACKUP_DML": {*_READ_LOCKS, "BACKUP_FLUSH", "BACKUP_WAIT_FLUSH", "BACKUP_WAIT_DDL", "BACKUP_WAIT_COMMIT"},
    "BACKUP_DDL": {*_READ_LOCKS, "BACKUP_WAIT_DDL", "BACKUP_WAIT_COMMIT", "BACKUP_BLOCK_DDL"},
    "BACKUP_COMMIT": {BACKUP_COMMIT_LOCK, "BACKUP_WAIT_COMMIT"},
}

# A requested mode, to the modes that stop it when another session holds them.
_HELD_CONFLICTS = {
    IX: {S, X},
    S: {IX, X},
    SH: {X},
    SR: {SNRW, X},
    SW: {SRO, SNW, SNRW, X},
    SWLP: {SRO, SNW, SNRW, X},
    SU: {SU, SNW, SNRW, X},
    SRO: {SW, SWLP, SNRW, X},
    SNW: {SW, SWLP, SU, SNW, SNRW, X},
    SNRW: {SR, SW, SWLP, SU, SRO, SNW, SNRW, X},
    X: {IX, S, SH, SR, SW, SWLP, SU, SRO, SNW, SNRW, X},
    **_BACKUP_WRITERS_WAIT_FOR,
    BACKUP_READ_LOCK: _WRITES,
    BACKUP_COMMIT_LOCK: {*_WRITES, "BACKUP_COMMIT"},
}
# And to the modes that go before it while they are only waiting. This is what makes readers pile up behind an ALTER.
_QUEUED_CONFLICTS = {
    IX: {S, X},
    S: {X},
    SR: {SNRW, X},
    SW: {SNW, SNRW, X},
    SWLP: {SRO, SNW, SNRW, X},
    SU: {X},
    SRO: {SW, SNRW, X},
    SNW: {X},
    SNRW: {X},
    **_BACKUP_WRITERS_WAIT_FOR,
}

_KINDS: dict[str, LockKind] = {
    **dict.fromkeys(("GLOBAL", "COMMIT", "BACKUP", "BACKUP LOCK", "BACKUP TABLES"), "global"),
    **dict.fromkeys(("USER LEVEL LOCK", "LOCKING SERVICE"), "user"),
}

Key = tuple[str, str, str]  # The object's type as performance_schema words it, its schema and its name.


@dataclass(slots=True)
class Queue:
    """The sessions at one object, by mode."""

    held: dict[str, list[int]] = field(default_factory=dict)
    wanted: dict[str, list[int]] = field(default_factory=dict)

    def ahead_of(self, mode: str) -> set[int]:
        holders = _owners(self.held, _HELD_CONFLICTS.get(mode, set()))
        return holders | _owners(self.wanted, _QUEUED_CONFLICTS.get(mode, set()))


def _owners(by_mode: Mapping[str, Sequence[int]], modes: set[str]) -> set[int]:
    return set().union(*(sessions for mode, sessions in by_mode.items() if mode in modes))


def waits_at(queues: Mapping[Key, Queue]) -> Iterator[LockWait]:
    """Their ages are left at 0."""
    for (object_type, schema, name), queue in queues.items():
        kind = _KINDS.get(object_type, "metadata")
        # Only tables and schemas become labels: a user lock's name is data, and has no bound.
        labels = (schema if kind == "metadata" else "", table_label(name) if object_type == "TABLE" else "")
        for mode, sessions in queue.wanted.items():
            # performance_schema goes on showing a lock's old mode after an upgrade, as by a running ALTER.
            ahead = queue.ahead_of(mode) or _owners(queue.held, {SU})
            upgrading = ahead.intersection(sessions)
            for session in upgrading:
                yield LockWait(kind, *labels, (session,), 0.0, tuple(sorted(ahead - {session})))
            if others := [one for one in sessions if one not in upgrading] if upgrading else sessions:
                yield LockWait(kind, *labels, tuple(others), 0.0, tuple(sorted(ahead)))
