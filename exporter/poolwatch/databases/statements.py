"""What a statement does and which tables it names, judged from its text once literals and comments are gone."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from poolwatch.databases.redaction import CUT
from poolwatch.model.database import Session, StatementKind

Table = tuple[str, str]  # Schema and name.

MAX_SHOWN_LENGTH = 1000
# Parsing costs about 0.3 s for this many characters. The statements of one read share them.
PARSE_BUDGET = 1_000_000

_KIND = re.compile(
    r"""(?:SET\ STATEMENT\ .*?\ FOR\ )?[(\ ]*+(?:
    (?P<ddl>ALTER|CREATE|DROP|RENAME|TRUNCATE|OPTIMIZE|REPAIR|REINDEX|CLUSTER|REFRESH
        |VACUUM\ FULL|VACUUM\ ?\((?:[^)]*,)?\ ?FULL(?!\ (?:FALSE|OFF)\b))
    |(?P<lock>LOCK|FLUSH|BACKUP)
    |(?P<select>SELECT|WITH(?!.*\b(?:INSERT|(?<!FOR\ )UPDATE|DELETE|MERGE)\b))
    )\b""",
    re.VERBOSE | re.IGNORECASE,
)
_TOKEN = re.compile(r"""(?:`(?>(?:[^`]|``)*)`|"(?>(?:[^"]|"")*)"|[\w$]++)|\S""")
_BEFORE_TABLE = {"FROM", "JOIN", "STRAIGHT_JOIN", "INTO", "UPDATE", "TABLE", "TABLES", "TRUNCATE", "INSERT", "REPLACE"}
_MODIFIERS = {
    *("IF", "NOT", "EXISTS", "ONLY", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "LATERAL", "CONCURRENTLY"),
}
_AFTER_TABLES = {
    *("WHERE", "SET", "GROUP", "ORDER", "HAVING", "LIMIT", "UNION", "SELECT", "VALUES", "VALUE", "WITH", "FOR"),
    *("WINDOW", "RETURNING", "ADD", "DROP", "MODIFY", "CHANGE", "ALTER", "RENAME", "ENGINE", "ALGORITHM", "FORCE"),
}


def share_of_budget(statements: int) -> int:
    return PARSE_BUDGET // max(statements, 1)


def kind_of(statement: str) -> StatementKind:
    match = _KIND.match(statement)
    kinds: tuple[StatementKind, ...] = ("ddl", "lock", "select")
    return next((kind for kind in kinds if match and match[kind]), "other")


def tables_in(statement: str, default_schema: str) -> list[Table]:
    """In order of appearance. It cannot see through a view, a trigger or a routine."""
    return list(_tables_in(statement, default_schema))


@lru_cache(maxsize=1024)  # A crowd mostly runs one statement.
def _tables_in(statement: str, default_schema: str) -> tuple[Table, ...]:
    tokens = [*_TOKEN.findall(statement), "", ""]
    names_table_after_on = re.match(r"(?:CREATE|DROP) (?:\S+ ){0,2}(?:INDEX|TRIGGER)\b", statement, re.IGNORECASE)
    found = []
    expected = False
    in_list = [False]  # For each open bracket, whether a comma leads to another table.
    in_query = [True]  # And whether it holds a query. FROM also parts the arguments of EXTRACT, TRIM and the like.
    previous = ""
    for position, token in enumerate(tokens[:-2]):
        word = token.upper()
        if previous == ".":
            pass
        elif word == "(":
            in_list.append(expected)
            in_query.append(False)
        elif word == ")":
            in_list, in_query, expected = in_list[:-1] or [False], in_query[:-1] or [True], False
        elif word == "FROM" and (not in_query[-1] or previous == "DISTINCT"):
            pass
        elif word == ",":
            expected = in_list[-1]
        elif word == "ON" and names_table_after_on:
            expected, names_table_after_on = True, None
        elif word in _BEFORE_TABLE:
            is_function = word in ("INSERT", "REPLACE", "TRUNCATE") and tokens[position + 1] == "("
            if not (is_function or previous in ("FOR", "KEY") or names_table_after_on):
                expected = in_list[-1] = True
        elif word in _AFTER_TABLES:
            expected = in_list[-1] = False
        elif expected and word not in _MODIFIERS:
            expected = False
            if tokens[position + 1] == ".":
                found.append((_unquoted(token), _unquoted(tokens[position + 2])))
            elif len(token) > 1 or token.isalpha():
                found.append((default_schema, _unquoted(token)))
        in_query[-1] |= word in ("SELECT", "UPDATE", "DELETE")
        previous = word
    return tuple(dict.fromkeys(found))


def _unquoted(name: str) -> str:
    return name[1:-1].replace(name[0] * 2, name[0]) if name.startswith(("`", '"')) else name


def count_by_table(statements: Iterable[tuple[str, str]], tables: Sequence[Table]) -> dict[Table, int]:
    """How many statements, each with its default schema, name each table. Case is ignored, as some servers do.

    If a statement was cut before it named any, no table is said to have none.
    """
    counts: Counter[Table] = Counter()
    is_whole = True
    for (statement, default), times in Counter(statements).items():
        named = {(schema.lower(), name.lower()) for schema, name in tables_in(statement, default)}
        counts.update(dict.fromkeys(named, times))
        is_whole &= bool(named) or not statement.endswith(CUT)
    found = {(schema, name): counts[schema.lower(), name.lower()] for schema, name in tables}
    return {table: count for table, count in found.items() if count or is_whole}


def with_statement(session: Session, statement: str) -> Session:
    """With all that a redacted statement tells. An idle session's last statement has no kind."""
    kind = kind_of(statement) if session.state in ("active", "waiting") else "other"
    tables = tables_in(statement, session.schema) if kind in ("ddl", "lock") else []
    shown = statement if len(statement) <= MAX_SHOWN_LENGTH else statement[:MAX_SHOWN_LENGTH] + CUT
    return replace(session, statement=shown, kind=kind, table=tables[0] if tables else ("", ""))


def oldest_ddl_seconds(sessions: Iterable[Session]) -> float:
    return max((one.seconds or 0.0 for one in sessions if one.kind == "ddl"), default=0.0)
