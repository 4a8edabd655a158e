"""Connection-pool, thread-pool and database-lock health, for Prometheus."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from poolwatch.api.bounded_executor import BoundedExecutor
    from poolwatch.api.meters import ConnectionPoolMeter, ExecutorMeter
    from poolwatch.api.operations import operation
    from poolwatch.api.sharing import merge_workers
    from poolwatch.api.watching import watch
    from poolwatch.errors import ConfigError, PoolwatchError, QueueFullError, UnsupportedPoolError
    from poolwatch.serving import serve

__all__ = [
    "BoundedExecutor",
    "ConfigError",
    "ConnectionPoolMeter",
    "ExecutorMeter",
    "PoolwatchError",
    "QueueFullError",
    "UnsupportedPoolError",
    "merge_workers",
    "operation",
    "serve",
    "watch",
]

# Each name loads on first use, so that importing the package costs an application nothing.
_MODULES = {
    "BoundedExecutor": "api.bounded_executor",
    "ConfigError": "errors",
    "ConnectionPoolMeter": "api.meters",
    "ExecutorMeter": "api.meters",
    "PoolwatchError": "errors",
    "QueueFullError": "errors",
    "UnsupportedPoolError": "errors",
    "merge_workers": "api.sharing",
    "operation": "api.operations",
    "serve": "serving",
    "watch": "api.watching",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'poolwatch' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"poolwatch.{_MODULES[name]}"), name)
        return globals()[name]
