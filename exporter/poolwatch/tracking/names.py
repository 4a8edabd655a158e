"""What a pool or an operation may be called."""

import re

from poolwatch.errors import ConfigError
from poolwatch.model.labels import MAX_NAME_LENGTH, OTHER

_URL_WITH_PASSWORD = re.compile(r"://[^/@]*:.*@")


def check_name(name: object) -> None:
    # The name itself is never echoed: a mistaken one is often a connection string.
    if not isinstance(name, str):
        raise ConfigError(f"a name must be a string, not {type(name).__name__}")
    if not name.strip():
        raise ConfigError("a name must not be blank")
    if len(name) > MAX_NAME_LENGTH:
        raise ConfigError(f"a name may have at most {MAX_NAME_LENGTH} characters, not {len(name)}")
    if not name.isprintable():
        raise ConfigError("a name must be printable text, with no line breaks or control characters")
    if _URL_WITH_PASSWORD.search(name):
        raise ConfigError("a name becomes a public label, so it must not be a URL with a password")
    if name == OTHER:
        raise ConfigError(f"the name {OTHER} is kept for whatever is beyond the cap on names")
