"""Reading small files and URLs that may hold a secret. No error quotes what they contain."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError

MAX_FILE_BYTES = 1 << 20
_LOOKS_LIKE_LOGIN = re.compile(r"(?:password|passwd|pwd)\s*[=:]|:.*@", re.IGNORECASE | re.DOTALL)


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read it: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: it is larger than the limit of 1 MiB")
    if b"\0" in content:
        raise ConfigError(f"{path}: it holds NUL bytes; save it as UTF-8 text")
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors).read()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8; save the file as UTF-8 text") from None


def read_password(target: Target) -> str | None:
    """The password in the target's file or environment variable, as it is now. None if it names neither."""
    if target.password_file:
        password = read_text(target.password_file).strip(" \t\n")
        if not password or "\n" in password:
            raise ConfigError(f"{target.password_file}: a password file holds the password alone, on one line")
        return password
    if target.password_env:
        if target.password_env not in os.environ:
            # Its name is left out, since a shell may have put the password in its place.
            raise ConfigError("the environment variable that should hold the password is not set; give its name")
        return os.environ[target.password_env]
    return None


def refuse_stray_password(target: Target, from_url: Mapping[str, str]) -> None:
    """Labels and the server's errors repeat a URL's other parts, so a password that slipped into one would get out."""
    has_password = "password" in from_url or target.password_file or target.password_env
    if ":" in from_url.get("user", "") and not has_password:
        raise ConfigError("the URL's user name holds a colon; write the one before the password as it is, not as %3A")
    for name, value in from_url.items():
        if not name.endswith("password") and _LOOKS_LIKE_LOGIN.search(value):
            raise ConfigError(f"the URL's {name} seems to hold a password; write USER:PASSWORD@ before the host")
