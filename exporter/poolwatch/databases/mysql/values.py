"""Values on their way to and from SQL."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from poolwatch.databases.mysql.connection import Connection


def text(raw: bytes | None) -> str:
    """Names and statements are selected AS BINARY: they may be in no valid encoding, and must group by case."""
    return raw.decode(errors="replace") if raw else ""


def numbers(joined: str | bytes | None) -> list[int]:
    """A GROUP_CONCAT of integers. The driver would take a hundred times as long over the same figures as rows."""
    found: list[int] = json.loads(f"[{joined.decode() if isinstance(joined, bytes) else joined or ''}]")
    return found


def grouping_query(keys: Sequence[str], figures: Sequence[str], source: str) -> str:
    """For `read_groups`. The server groups by one binary key three times as fast as by several collated columns."""
    key = ", 0xFE, ".join(keys)  # That byte is in no UTF-8 text.
    joined = figures[0] if len(figures) == 1 else f"CAST(CONCAT_WS(',', {', '.join(figures)}) AS BINARY)"
    rows = f"SELECT CONCAT_WS(CAST('' AS BINARY), {key}) AS what, {joined} AS figures FROM {source}"
    return f"SELECT /*+ NO_MERGE(packed) */ what, GROUP_CONCAT(figures) FROM ({rows}) packed GROUP BY what"


def read_groups(connection: Connection, query: str) -> Iterator[tuple[list[str], list[int]]]:
    """Each distinct key, in which NULL is empty, with the figures of all its rows one after another."""
    for key, figures in connection.query(query):
        yield list(map(text, key.split(b"\xfe"))), numbers(figures)


def listed(ids: Iterable[int]) -> str:
    return ",".join(map(str, ids))


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def table_label(name: str) -> str:
    """Each ALTER works on a temporary table with a new name; they share one label."""
    return re.sub(r"\A#sql[-_2].*", "#sql", name, flags=re.DOTALL) if name.startswith("#") else name
