"""Names for the oids in pg_locks. Each database has a catalogue of its own, which only its own sessions can read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from time import monotonic

from poolwatch.databases.engine import QueryError, UnreachableError
from poolwatch.databases.postgresql.activity import Process
from poolwatch.databases.postgresql.connection import Connection
from poolwatch.databases.postgresql.locks import Relation
from poolwatch.databases.statements import Table, tables_in

_KEEP_SECONDS = 60.0  # Another database's names, so that a long incident costs it one login a minute.
_RETRY_SECONDS = 15.0
_VISITING_SECONDS = 0.5  # In one snapshot, no visit starts later than this.
_FIRST_USER_OID = 16384
_MAX_RELATIONS = 1000  # In each database.
_MAX_STATEMENTS = 20  # Read for each relation whose name is guessed.

# An index goes by its table's name.
_NAMES = """
SELECT locked.oid, nspname, relname
FROM unnest('{{{oids}}}'::oid[]) AS locked (oid)
    LEFT JOIN pg_index ON indexrelid = locked.oid
    JOIN pg_class ON pg_class.oid = coalesce(indrelid, locked.oid)
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
"""
_DATABASES = "SELECT oid, datname, datname = current_database() FROM pg_database"


class TableNames:
    """A table of another database has `database.schema` for its schema, as SQL would qualify it."""

    def __init__(self) -> None:
        self._databases: dict[int, str] = {}
        self._here = {0}  # Catalogues that all databases share have 0 for theirs.
        self._names: dict[Relation, Table] = {}
        self._expires: dict[Relation, float] = {}
        self._failures: dict[int, tuple[float, str]] = {}  # By database: when to try again, and what went wrong.

    def look_up(self, connection: Connection, relations: Collection[Relation], *, no_visits: str) -> None:
        """`no_visits` is a reason not to log in to other databases. Raises QueryError once it has done all it can."""
        now = monotonic()
        wanted = defaultdict(list)
        for relation in relations:
            if self._expires.get(relation, now) <= now:
                wanted[relation[0]].append(relation[1])
        self._forget_all_but(set(relations), now)
        if wanted.keys() - self._here:
            rows = connection.query(_DATABASES)
            self._databases = {oid: name for oid, name, is_here in rows if not is_here}
            self._here = {0, *(oid for oid, _, is_here in rows if is_here)}
        for database in wanted.keys() & self._here:
            self._names |= _read(connection, database, wanted[database], "")
        # A login waits for a locked catalogue, and keeps its slot meanwhile, even after the client has given up.
        locked = {database: "its catalogue is locked" for database, oid in relations if oid < _FIRST_USER_OID}
        problems = []
        for database in wanted.keys() & self._databases.keys():
            late = "there was no time left" if monotonic() > now + _VISITING_SECONDS else ""
            if (
                problem := no_visits
                or locked.get(database)
                or late
                or self._visit(connection, database, wanted[database])
            ):
                problems.append(f"tables of {self._databases[database]} are named from statements, as {problem}")
        if problems:
            raise QueryError("; ".join(sorted(problems)))

    def witnesses(self, relations: Mapping[Relation, Sequence[int]]) -> set[int]:
        """The waiters whose statements `names` will need."""
        unnamed = (waiters for relation, waiters in relations.items() if relation not in self._names)
        return {one for waiters in unnamed for one in waiters[:_MAX_STATEMENTS]}

    def names(
        self, relations: Mapping[Relation, Sequence[int]], processes: Mapping[int, Process]
    ) -> dict[Relation, Table]:
        """Every relation with waiters gets a name: failing the catalogue's, their statements', and last its oid."""
        names = dict(self._names)
        for relation, waiters in relations.items():
            if waiters and relation not in names:
                statements = (processes[one].statement for one in waiters[:_MAX_STATEMENTS] if one in processes)
                schema, table = _most_named(statements) or ("", f"oid {relation[1]}")
                names[relation] = ".".join(filter(None, (self._databases.get(relation[0]), schema))), table
        return names

    def _forget_all_but(self, relations: set[Relation], now: float) -> None:
        """An old name still serves while it is in use and no new one can be had."""
        self._expires = {relation: at for relation, at in self._expires.items() if at > now}
        self._names = {key: name for key, name in self._names.items() if key in relations or key in self._expires}

    def _visit(self, connection: Connection, database: int, oids: list[int]) -> str:
        retry_at, problem = self._failures.get(database, (0.0, ""))
        if monotonic() < retry_at:
            return problem
        name = self._databases[database]
        try:
            with closing(connection.beside(name)) as visit:
                self._names |= _read(visit, database, oids, f"{name}.")
        except (QueryError, UnreachableError) as error:
            problem = f"its catalogue cannot be read ({error})"
            self._failures[database] = monotonic() + _RETRY_SECONDS, problem
            return problem
        self._expires |= dict.fromkeys(((database, oid) for oid in oids), monotonic() + _KEEP_SECONDS)
        return ""


def _read(connection: Connection, database: int, oids: list[int], prefix: str) -> dict[Relation, Table]:
    rows = connection.query(_NAMES.format(oids=",".join(map(str, oids[:_MAX_RELATIONS]))))
    return {(database, oid): (prefix + schema, table) for oid, schema, table in rows}


def _most_named(statements: Iterable[str]) -> Table | None:
    """None if two tables tie, as in an ALTER that adds a foreign key."""
    named = [tables_in(statement, "") for statement in statements]
    votes = Counter(name for tables in named for name in {name for _, name in tables}).most_common(2)
    if not votes or (len(votes) == 2 and votes[0][1] == votes[1][1]):
        return None
    return max(table for tables in named for table in tables if table[1] == votes[0][0])
