"""Where and how to connect, from a target's URL, its option file and the environment, in that order."""

import getpass
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from poolwatch.databases.credentials import read_password, refuse_stray_password
from poolwatch.databases.mysql.option_file import read_options
from poolwatch.databases.mysql.tls import TLS_OPTIONS, Tls, tls_from
from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError

# What the mysql and mariadb clients read, and one for options that only poolwatch should use.
GROUPS = ("client", "mysql", "client-server", "client-mariadb", "mariadb-client", "poolwatch")

_URL_PARAMETERS = ("socket", "server-public-key-path", *TLS_OPTIONS)
_URL_FORM = "write mysql://USER:PASSWORD@HOST:PORT, with any / ? # @ [ ] % in the password percent-encoded"


@dataclass(frozen=True, slots=True)
class Settings:
    host: str
    port: int
    socket: str | None  # When set, it is used in place of the host and port.
    user: str
    password: bytes = field(repr=False)
    tls: Tls | None
    server_public_key: Path | None

    @property
    def address(self) -> str:
        return self.socket or (f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}")


def default_name(target: Target) -> str:
    return settings_for(target).address


def settings_for(target: Target) -> Settings:
    """Reads every file afresh. Raises ConfigError."""
    from_url = _url_options(target.url)
    refuse_stray_password(target, from_url)
    options = {**(_file_options(target.defaults_file) if target.defaults_file else {}), **from_url}
    password = read_password(target)
    if password is None:
        password = options.get("password", os.environ.get("MYSQL_PWD", ""))
    try:
        socket = from_url.get("socket") or (None if "port" in from_url else _local_socket(options))
        public_key = options.get("server-public-key-path")
        return Settings(
            host=options.get("host") or "localhost",
            port=_port(options.get("port", "0")) or 3306,
            socket=socket,
            user=options.get("user") or _login_name(),
            password=password.encode(errors="surrogateescape"),
            tls=tls_from(options, over_socket=socket is not None),
            server_public_key=Path(public_key) if public_key else None,
        )
    except ConfigError as error:
        raise ConfigError(f"{target.defaults_file}: {error}" if target.defaults_file else str(error)) from None


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise ConfigError("no user is named, and this process has no login name to stand in") from None


def _port(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text) or int(text) > 65535:
        raise ConfigError("port must be a number from 1 to 65535")
    return int(text)


def _local_socket(options: Mapping[str, str]) -> str | None:
    """To the mysql client, the host `localhost` means the socket, unless the protocol says otherwise."""
    protocol = options.get("protocol", "socket").lower()
    if protocol not in ("tcp", "socket"):
        raise ConfigError("protocol must be TCP or SOCKET")
    if protocol == "tcp" or (options.get("host") or "localhost") != "localhost":
        return None
    return options.get("socket") or os.environ.get("MYSQL_UNIX_PORT") or None


def _file_options(path: Path) -> dict[str, str]:
    options, found = {}, read_options(path, GROUPS)
    if not found:
        raise ConfigError(f"{path}: it has no options under [client]")
    for spelling, value in found:
        name = spelling.replace("_", "-").removeprefix("loose-")
        if switch := re.fullmatch(r"(skip|disable|enable)-(ssl|ssl-verify-server-cert)", name):
            options[switch[2]] = "1" if switch[1] == "enable" else "0"
        elif name in ("ssl", "ssl-verify-server-cert"):
            options[name] = "1" if value is None else value
        elif spelling.lower().startswith(("ssl", "tls")) and (name not in TLS_OPTIONS or value is None):
            # Passing over it could leave the connection weaker than the file asks.
            raise ConfigError(
                f"{path}: {spelling!r} is not a TLS option that poolwatch can apply; "
                f"allowed, each with a value: {', '.join(TLS_OPTIONS)}; prefix it with loose- to have it ignored"
            )
        elif value is not None:
            options[name] = value
    return options


def _url_options(url: str) -> dict[str, str]:
    """No error quotes the URL: in a malformed one, any part may be the password."""
    try:
        parts = urlsplit(url)
        port, host = parts.port, _decode(parts.hostname or "")
    except ValueError:
        raise ConfigError(f"the URL's host or port is malformed; {_URL_FORM}") from None
    if "@" in parts.path + parts.query or "#" in url:
        raise ConfigError(f"the URL has a stray # or @; {_URL_FORM}")
    if port == 0 or not re.fullmatch(r"[\w.-]*|[0-9a-f]*:[0-9a-f:.]+(%\w+)?", host):
        raise ConfigError(f"the URL's host or port is malformed; {_URL_FORM}")
    options = {"host": host, "port": str(port or ""), "user": _decode(parts.username or "")}
    options = {name: value for name, value in options.items() if value}
    if parts.password is not None:
        options["password"] = _decode(parts.password)
    for parameter in filter(None, parts.query.split("&")):
        spelling, equals, value = parameter.partition("=")
        name = spelling.replace("_", "-").replace("unix-socket", "socket")
        if name not in _URL_PARAMETERS:
            which = f" {spelling!r}" if equals else ""
            raise ConfigError(f"the URL has an unknown parameter{which}; allowed: {', '.join(_URL_PARAMETERS)}")
        if name in options or not value:
            raise ConfigError(f"the URL must give {name} one value")
        options[name] = _decode(value)
    return options


def _decode(text: str) -> str:
    return unquote(text, errors="surrogateescape")
