"""What FastAPI adds to Starlette."""

from types import FrameType
from typing import Any

from poolwatch.hooks.integration import Integration, Name
from poolwatch.integrations.starlette import follow_route


def _follow_routes(module: Any) -> None:
    if "handle" in vars(module.APIRoute):  # Otherwise it has Starlette's.
        follow_route(module.APIRoute)


def _name_made(pool: object, frame: FrameType) -> Name:
    # It makes a limiter for each dependency's exit, just so that it need not queue.
    return False if getattr(pool, "total_tokens", None) == 1 and "exit_limiter" in frame.f_code.co_varnames else None


INTEGRATION = Integration(routes={"fastapi.routing": _follow_routes}, name_made=_name_made)
