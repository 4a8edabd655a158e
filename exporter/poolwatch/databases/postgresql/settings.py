"""What libpq makes of a target's URL, with its service file and the environment. No error quotes the URL."""

import re
from itertools import cycle

from psycopg import ProgrammingError, pq
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from poolwatch.databases.credentials import read_password, refuse_stray_password
from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError

# libpq checks this option after it has read every file, and before it looks up a name or opens a socket.
_DRY_RUN = {"target_session_attrs": "poolwatch-dry-run"}
# libpq would take part of such a password for the host, port or database, which labels and errors show.
_AMBIGUOUS = re.compile(r"[^/]*@[^/]*@|[^/]*/[^?]*@|[^/@]*\?\w+=[^/@]*@")
_ESCAPES = "in a user name or password, write @ as %40, / as %2F, ? as %3F, % as %25 and a space as %20"


def settings_for(target: Target) -> dict[str, str]:
    """Keywords for psycopg.connect.

    psycopg resolves hosts itself, and does not look in a service file. So it is told what libpq found there.
    """
    given = parse_url(target.url)
    refuse_stray_password(target, given)
    found = _as_libpq_completes(given)
    if not re.fullmatch(r"[\d,]*", found.get("port", "")):
        raise ConfigError(f"the URL's port is not a number; {_ESCAPES}")
    if not re.fullmatch(r"-?\d+", found.get("connect_timeout", "0")):
        raise ConfigError("connect_timeout takes a whole number of seconds")
    settings = {key: found[key] for key in ("host", "hostaddr", "port", "connect_timeout") if key in found} | given
    if (password := read_password(target)) is not None:
        settings["password"] = password
    return settings


def default_name(target: Target) -> str:
    settings = settings_for(target)
    hosts = (settings.get("host") or settings.get("hostaddr", "")).split(",")
    ports = settings.get("port", "").split(",")
    return ",".join(_address(host, port or "5432") for host, port in zip(hosts, cycle(ports)))


def _address(host: str, port: str) -> str:
    if not host or host.startswith(("/", "@")):
        return f"{host}/.s.PGSQL.{port}" if host else f".s.PGSQL.{port}"
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def parse_url(url: str) -> dict[str, str]:
    rest = url.partition("://")[2]
    if _AMBIGUOUS.match(rest) or "\0" in rest:
        raise ConfigError(f"the URL can be read in two ways; {_ESCAPES}")
    try:
        return {key: str(value) for key, value in conninfo_to_dict(f"postgresql://{rest}").items()}
    except (ProgrammingError, UnicodeError) as error:
        # Up to the first quotation, libpq's message holds none of the URL.
        cause = re.split('[:"]', str(error))[0].strip() if isinstance(error, ProgrammingError) else "it is not UTF-8"
        raise ConfigError(f"libpq cannot read the URL ({cause}); {_ESCAPES}") from None


def _as_libpq_completes(given: dict[str, str]) -> dict[str, str]:
    conninfo = make_conninfo("", **given | _DRY_RUN).encode()
    attempt = pq.PGconn.connect_start(conninfo)
    try:
        message = attempt.error_message.decode(errors="replace").strip()
        if _DRY_RUN["target_session_attrs"] not in message:
            raise ConfigError(f"libpq refuses these settings: {message}")
        return {one.keyword.decode(): one.val.decode(errors="replace") for one in attempt.info if one.val}
    finally:
        attempt.finish()
