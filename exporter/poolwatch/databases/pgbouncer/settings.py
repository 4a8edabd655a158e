"""A pgbouncer:// URL is libpq's, with PgBouncer's port as the default and its console as the database."""

from dataclasses import replace

from poolwatch.databases.postgresql import settings
from poolwatch.databases.target import Target
from poolwatch.errors import ConfigError

CONSOLE = "pgbouncer"
DEFAULT_PORT = 6432


def console_of(target: Target) -> Target:
    given = settings.settings_for(target)
    if given.get("dbname", CONSOLE) != CONSOLE:
        raise ConfigError("a pgbouncer:// URL takes no database, since one target covers every pool")
    named = settings.parse_url(target.url)
    port = "" if named.get("port", "").strip(",") or "service" in named else f"&port={DEFAULT_PORT}"
    return replace(target, url=f"{target.url}{'&' if '?' in target.url else '?'}dbname={CONSOLE}{port}")


def default_name(target: Target) -> str:
    return settings.default_name(console_of(target))
