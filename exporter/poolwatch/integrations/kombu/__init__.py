"""kombu, Celery's client for brokers. `queues.py` reads what waits in the queues that a consumer takes from."""

from types import FrameType

from poolwatch.hooks.integration import Integration, Name


def _name_made(pool: object, frame: FrameType) -> Name:
    # Each channel has a Redis pool to itself, and a consumer keeps its connections for life, which would read as leaks.
    return False if frame.f_globals["__name__"] == "kombu.transport.redis" else None


INTEGRATION = Integration(name_made=_name_made, wrappers=("amqp", "vine"))
