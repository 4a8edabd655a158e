"""gevent's hub, which is an event loop, and its ways of waiting. Its sockets are found as any greenlet's are."""

import sys
from contextlib import suppress
from typing import Any

from poolwatch.hooks.integration import Integration, PoolClass
from poolwatch.tracking.loops import LoopTracker
from poolwatch.tracking.tracker import tracker_of


class _HubTracker(LoopTracker):
    def _ask(self, loop: Any, due: float) -> None:
        with suppress(AttributeError, ValueError):  # It has just been destroyed.
            loop.loop.run_callback_threadsafe(self._answer, due)

    def is_running(self, loop: Any) -> bool:
        """A hub never stops. It is owed a turn only in a patched program, and while something waits on it."""
        monkey = sys.modules.get("gevent.monkey")
        with suppress(AttributeError, ValueError):
            return bool(loop and monkey and monkey.is_module_patched("socket") and loop.loop.activecnt)
        return False

    @property
    def finished(self) -> bool:
        hub = self.pool()
        return hub is None or hub.dead


INTEGRATION = Integration(
    # The threads of gevent's own pool each have a hub too, which they leave idle.
    pools=(
        PoolClass(
            "gevent.hub", "Hub", lambda hub: [tracker_of(hub, _HubTracker)], lambda hub: hub.main_hub and "gevent"
        ),
    ),
    waits={"sleep": "sleep", "acquire": "lock", "communicate": "child"},
)
