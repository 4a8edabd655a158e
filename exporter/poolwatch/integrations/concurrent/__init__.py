"""concurrent.futures' thread and process pools."""

from poolwatch.hooks.integration import Integration, PoolClass
from poolwatch.integrations.concurrent import process_pool, thread_pool
from poolwatch.tracking.default_names import chosen

INTEGRATION = Integration(
    pools=(
        PoolClass(
            "concurrent.futures.thread",
            "ThreadPoolExecutor",
            thread_pool.track,
            lambda executor: chosen(executor._thread_name_prefix),
        ),
        PoolClass("concurrent.futures.process", "ProcessPoolExecutor", process_pool.track),
    )
)
