"""Errors whose message is meant for the user. None ever holds a password."""


class PoolwatchError(Exception):
    """The command prints these as one line, with no traceback."""


class ConfigError(PoolwatchError, ValueError):
    """A flag, URL, name or file is wrong."""


class UnsupportedPoolError(PoolwatchError, TypeError):
    """`watch` was given something that it cannot watch."""


class QueueFullError(PoolwatchError, RuntimeError):
    """A `BoundedExecutor` has no room for another task."""
