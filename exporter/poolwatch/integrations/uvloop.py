"""uvloop's event loop, which is watched as asyncio's is."""

from poolwatch.hooks.integration import Integration
from poolwatch.integrations.asyncio import loop_class

INTEGRATION = Integration(pools=(loop_class("uvloop", "Loop"),), renames={"uvloop": "asyncio"})  # Its default executor.
