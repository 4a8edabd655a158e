"""The control: every kind of pool, under a load that it can bear."""

import asyncio

from poolwatch.api.watching import watch
from poolwatch.demo.retry_loop import Billing
from poolwatch.demo.shop import open_shop
from poolwatch.demo.stage import Stage


def healthy(stage: Stage) -> None:
    open_shop(stage, stage.sqlite_pool("main", 10), workers=8)
    Billing(stage, on_server=stage.db is not None)

    async def notify() -> None:
        watch(asyncio.get_running_loop(), "notifications", registry=stage.registry)
        while not stage.ending.is_set():
            async with stage.operation("notify"):
                await asyncio.sleep(0.2)

    stage.thread("notifications", lambda: asyncio.run(notify()))
