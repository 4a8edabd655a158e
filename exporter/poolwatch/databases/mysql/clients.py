"""Where each session comes from, and what its program calls itself."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from poolwatch.databases.engine import QueryError
from poolwatch.databases.mysql.activity import CANNOT_CONVERT
from poolwatch.databases.mysql.capabilities import Capabilities
from poolwatch.databases.mysql.connection import Connection
from poolwatch.databases.mysql.summary import SessionSummary
from poolwatch.databases.mysql.values import listed, text
from poolwatch.model.database import Session

_HOSTS = "SELECT ID, CAST(HOST AS BINARY) FROM {}.processlist WHERE ID IN ({})"
_PROGRAMS = """SELECT PROCESSLIST_ID, CAST(ATTR_VALUE AS BINARY) FROM performance_schema.session_connect_attrs
    WHERE ATTR_NAME IN ('program_name', '_client_name') AND PROCESSLIST_ID IN ({})
    ORDER BY ATTR_NAME = 'program_name'"""


class Clients:
    """For one connection. A session's client never changes, so it is read once."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[str, int, str]] = {}  # The host, port and program.

    def add_to(
        self, sessions: Mapping[int, Session], connection: Connection, can: Capabilities, summary: SessionSummary
    ) -> dict[int, Session]:
        ids = {
            one
            for one, group in summary.group_of.items()
            if one in sessions and not (group.system or group.in_event or group.logging_in)
        }
        known = {one: self._known[one] for one in ids & self._known.keys()}
        new = ids - known.keys()
        hosts = dict(_read_hosts(connection, new)) if new and can.process else {}
        programs = read_programs(connection, can, new)
        self._known = known | {one: (*host_and_port(text(hosts.get(one))), programs.get(one, "")) for one in new}
        return {
            one: replace(sessions[one], host=host, client_port=port, program=program)
            for one, (host, port, program) in self._known.items()
        }


def host_and_port(address: str) -> tuple[str, int]:
    """A client on the server's socket has no port."""
    match = re.fullmatch(r"(.*):(\d+)", address)
    return (match[1], int(match[2])) if match else (address, 0)


def read_programs(connection: Connection, can: Capabilities, ids: Collection[int]) -> dict[int, str]:
    rows = connection.query(_PROGRAMS.format(listed(ids))) if ids and can.connect_attributes else ()
    return {session: text(name) for session, name in rows}


def _read_hosts(connection: Connection, ids: Collection[int]) -> Sequence[tuple[Any, ...]]:
    try:
        return connection.query(_HOSTS.format("information_schema", listed(ids)))
    except QueryError as error:
        if error.code != CANNOT_CONVERT:
            raise
        return connection.query(_HOSTS.format("performance_schema", listed(ids)))
