from contextlib import ExitStack

import pytest
from prometheus_client import CollectorRegistry

import poolwatch


@pytest.fixture
def serve():
    """`poolwatch.serve` on a free loopback port, with a registry of its own."""
    with ExitStack() as servers:
        yield lambda **options: servers.enter_context(
            poolwatch.serve("127.0.0.1:0", **{"registry": CollectorRegistry(), **options})
        )
