"""Row waits from SHOW ENGINE INNODB STATUS, whose cost grows only in proportion to the waiters.

It is never cached, but names no blocker. It is cut at 1 MB, and MySQL leaves read-only transactions out.
"""

import re
from collections.abc import Iterator

from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.row_queues import Locker
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.statements import tables_in

_TRANSACTION = re.compile(
    r"""(?:(?P<id>\d+)|\(0x\w+\)),\ ACTIVE\ .*\n
    (?:mysql\ tables\ in\ use.*\n)?
    (?P<waits>LOCK\ WAIT\ )?[A-Z\ ]*\d+\ lock\ struct\(s\),\ heap\ size\ \d+,\ (?P<rows>\d+)\ row\ lock.*\n
    \w+\ thread\ id\ (?P<session>\d+),""",
    re.VERBOSE,
)
_WAIT = re.compile(
    r"""^-------\ TRX\ HAS\ BEEN\ WAITING\ (?P<time>\d+)\ (?P<unit>SEC|us)\ FOR\ THIS\ LOCK\ TO\ BE\ GRANTED:\n
    (?:RECORD\ LOCKS\ space\ id\ (?P<space>\d+)\ page\ no\ (?P<page>\d+)\ .*?\ of|TABLE\ LOCK)
    \ table\ (?P<table>(?:`[^`]*`)+\.(?:`[^`]*`)+).*\n
    (?:Record\ lock,\ heap\ no\ (?P<heap>\d+))?""",
    re.VERBOSE | re.MULTILINE,
)


def read_lockers(connection: Connection, summary: SessionSummary) -> list[Locker]:
    """The report quotes statements and rows, so only what agrees with the list of sessions is believed."""
    ((_, _, report),) = connection.query_bytes("SHOW ENGINE INNODB STATUS")
    lockers = {}
    for one in _parse(report.decode(errors="replace")):
        if (group := summary.group_of.get(one.session)) and not (group.idle and one.wants is not None):
            lockers[one.session] = one
    return list(lockers.values())


def _parse(report: str) -> Iterator[Locker]:
    for entry in report.split("\n---TRANSACTION ")[1:]:
        if not (head := _TRANSACTION.match(entry)):
            continue
        locker = Locker(int(head["id"] or 0), int(head["session"]))
        if head["waits"] and (wait := _WAIT.search(entry)):
            row = tuple(map(int, wait.group("space", "page", "heap"))) if wait["heap"] else ()
            seconds = int(wait["time"]) / (1e6 if wait["unit"] == "us" else 1)
            yield locker._replace(wants=row, seconds=seconds, table=tables_in(f"FROM {wait['table']}", "")[0])
        elif not head["waits"] and int(head["rows"]):
            yield locker
