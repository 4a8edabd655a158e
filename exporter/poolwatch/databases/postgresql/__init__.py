"""PostgreSQL 14 and newer, read through psycopg 3."""

from poolwatch.errors import ConfigError

try:
    import psycopg  # noqa: F401
except ImportError:
    raise ConfigError(
        'PostgreSQL needs psycopg 3: run `pip install ".[postgres]"` in a clone, or `pip install "psycopg[binary]"`'
    ) from None
