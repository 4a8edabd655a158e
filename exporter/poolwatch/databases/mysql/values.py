"""Values on their way to and from SQL."""

import json
import re
from collections.abc import Iterable


def text(raw: bytes | None) -> str:
    """Names and statements are selected AS BINARY: they may be in no valid encoding, and must group by case."""
    return raw.decode(errors="replace") if raw else ""


def numbers(joined: str | bytes | None) -> list[int]:
    """A GROUP_CONCAT of integers. The driver would take a hundred times as long over the same figures as rows."""
    found: list[int] = json.loads(f"[{joined.decode() if isinstance(joined, bytes) else joined or ''}]")
    return found


def listed(ids: Iterable[int]) -> str:
    return ",".join(map(str, ids))


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def table_label(name: str) -> str:
    """Each ALTER works on a temporary table with a new name; they share one label."""
    return re.sub(r"\A#sql[-_2].*", "#sql", name, flags=re.DOTALL) if name.startswith("#") else name
