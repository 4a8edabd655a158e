"""Figures and names, as they read in a sentence."""

import re
from collections.abc import Sequence
from math import isinf

from poolwatch.diagnosis.trends import bucket_of
from poolwatch.model.histogram import Histogram


def printable(text: str) -> str:
    """Control characters become visible escapes, so that a name can neither move a cursor nor forge a line."""
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def code(text: str) -> str:
    """Anything that a user or a server wrote goes between backticks, where a backslash escapes the next character."""
    return "`{}`".format(re.sub(r"[`\\]", r"\\\g<0>", printable(text)))


def place(site: str) -> str:
    """A call site or a frame, without its folders; but in an installed package, many files have the same name."""
    installed = re.search(r"(?:site|dist)-packages[/\\](.*)", site)
    return code(installed[1] if installed else re.split(r"[/\\]", site)[-1])


def table_name(schema: str, table: str) -> str:
    return ".".join(filter(None, (schema, table)))


def span(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "under 1 ms"
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def bounded(histogram: Histogram, ratio: float) -> str:
    """A quantile, as the bucket that holds it. A figure from within that could exceed every real one."""
    low, high = bucket_of(histogram, ratio) or (0.0, 0.0)
    if not low:
        return f"at most {span(high)}"
    return f"over {span(low)}" if isinf(high) else f"between {span(low)} and {span(high)}"


def rate(per_second: float) -> str:
    return f"{per_second:,.0f}/s" if per_second >= 9.95 else f"{per_second:.2g}/s"


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def wait(subjects: int) -> str:
    return "waits" if subjects == 1 else "wait"


def share(part: int, whole: int | None, noun: str) -> str:
    return f"{part:,} of {count(whole, noun)}" if whole else count(part, noun)


def listed(items: Sequence[str], most: int = 3) -> str:
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))


def sentence(*clauses: str) -> str:
    """Joins the links of a chain, leaving out those that are empty."""
    text = "; ".join(filter(None, clauses))
    return f"{text[:1].upper()}{text[1:]}."
