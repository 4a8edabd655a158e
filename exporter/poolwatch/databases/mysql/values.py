"""Values on their way to and from SQL."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from poolwatch.databases.engine import QueryError
from poolwatch.databases.mysql.connection import Connection


def text(raw: bytes | None) -> str:
    """Names and statements are selected AS BINARY: they may be in no valid encoding, and must group by case."""
    return raw.decode(errors="replace") if raw else ""


def numbers(joined: str | bytes | None) -> list[int]:
    """A GROUP_CONCAT of integers. The driver would take a hundred times as long over the same figures as rows."""
    found: list[int] = json.loads(f"[{joined.decode() if isinstance(joined, bytes) else joined or ''}]")
    return found


def grouping_query(keys: Sequence[str], figures: Sequence[str], source: str) -> str:
    """Packs every row into one value, for `read_groups`. The server's own GROUP BY would sort them, at far more cost."""
    # The bytes FE and FF occur in no UTF-8 text.
    row = ", ".join([", 0xFE, ".join(keys), "0xFF", ", ',', ".join(figures), "0xFF"])
    return f"SELECT COUNT(*), GROUP_CONCAT(CONCAT_WS(CAST('' AS BINARY), {row}) SEPARATOR '') FROM {source}"


def read_groups(connection: Connection, query: str) -> Iterator[tuple[list[str], list[int]]]:
    """Each distinct key, in which NULL is empty, with the figures of all its rows one after another."""
    ((rows, packed),) = connection.query(query)
    parts = (packed or b"").split(b"\xff")
    if len(parts) != 2 * rows + 1:
        raise QueryError("the server cut its answer short; max_allowed_packet may be too low")
    groups = defaultdict(list)
    for key, figures in zip(parts[::2], parts[1::2], strict=False):
        groups[key].append(figures)
    for key, members in groups.items():
        yield list(map(text, key.split(b"\xfe"))), numbers(b",".join(members))


def listed(ids: Iterable[int]) -> str:
    return ",".join(map(str, ids))


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def table_label(name: str) -> str:
    """Each ALTER works on a temporary table with a new name; they share one label."""
    return re.sub(r"\A#sql[-_2].*", "#sql", name, flags=re.DOTALL) if name.startswith("#") else name
