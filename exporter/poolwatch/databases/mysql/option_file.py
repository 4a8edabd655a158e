"""MySQL's option files, read as my_print_defaults reads them. They are not INI files: quoting and comments differ."""

import logging
import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from poolwatch.databases.credentials import read_text
from poolwatch.errors import ConfigError

log = logging.getLogger(__name__)

Option = tuple[str, str | None]  # The value is None when the line has no "=".

_MAX_INCLUDE_DEPTH = 10
_MAX_FILES = 1000
_BLANKS = " \t\v\f\udca0"  # The last is the Latin-1 no-break space, as a byte that is not UTF-8.
_DIRECTIVE = re.compile(r"!\s*(include|includedir)(?:\s+(.*))?", re.ASCII)
# A "#" starts a comment anywhere outside quotes. A quote that is never closed runs to the end of the line.
_BEFORE_COMMENT = re.compile(r"""(?>(?:[^#"']|"(?>(?:[^"\\]|\\.?)*)"?|'(?>(?:[^'\\]|\\.?)*)'?)*)""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "s": " ", '"': '"', "'": "'", "\\": "\\"}


def read_options(path: Path, groups: Collection[str]) -> list[Option]:
    """The options of the given lower-case groups, in the order of the file and of those that it includes."""
    if _is_world_writable(path):
        raise ConfigError(f"{path}: anyone may write to it, so the mysql client would ignore it; run chmod o-w on it")
    return list(_options(path, groups, depth=0, files_read=[]))


def _is_world_writable(path: Path) -> bool:
    return os.name == "posix" and os.path.isfile(path) and bool(path.stat().st_mode & stat.S_IWOTH)


def _options(path: Path, groups: Collection[str], depth: int, files_read: list[Path]) -> Iterator[Option]:
    files_read.append(path)
    if len(files_read) > _MAX_FILES:
        raise ConfigError(f"{files_read[0]}: it includes more than the limit of {_MAX_FILES} files")
    group = None
    # A password need not be UTF-8, and reaches the server byte for byte.
    for number, raw_line in enumerate(read_text(path, errors="surrogateescape").split("\n"), 1):
        line, place = raw_line.strip(_BLANKS), f"{path}, line {number}"
        if not line or line[0] in "#;":
            continue
        if line[0] == "!":
            for included in _included_files(line, place) if depth < _MAX_INCLUDE_DEPTH else ():
                yield from _options(included, groups, depth + 1, files_read)
        elif line[0] == "[":
            name, closed, _ = line[1:].partition("]")
            if not closed:
                raise ConfigError(f"{place}: the group's name has no closing ]")
            group = name.rstrip(_BLANKS).lower()
        elif group is None:
            raise ConfigError(f"{place}: an option comes before any group; put [client] above it")
        elif group in groups:
            yield _option(line)


def _included_files(line: str, place: str) -> Iterator[Path]:
    directive = _DIRECTIVE.fullmatch(line)
    if not directive:
        return
    if not directive[2]:
        raise ConfigError(f"{place}: !{directive[1]} needs a path")
    path = Path(os.path.expanduser(directive[2]))
    try:
        files = [path] if directive[1] == "include" else sorted(one for one in path.iterdir() if one.suffix == ".cnf")
    except OSError as error:
        raise ConfigError(f"{place}: cannot read the folder {path}: {error.strerror}") from None
    for file in files:
        if os.access(file, os.R_OK) and not _is_world_writable(file):
            yield file
        else:
            log.warning("%s: skipping %s, which is missing, unreadable or writable by anyone", place, file)


def _option(line: str) -> Option:
    uncommented = _BEFORE_COMMENT.match(line)
    assert uncommented  # The pattern also matches nothing.
    name, equals, value = (part.strip(_BLANKS) for part in uncommented[0].partition("="))
    if not equals:
        return name, None
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        value = value[1:-1]
    return name, re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), value)
