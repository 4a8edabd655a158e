import os
import sys
import threading

import pytest

from tests.library.watcher import RunWatcher, Watcher


@pytest.fixture
def watcher():
    return RunWatcher(endpoint) if (endpoint := os.environ.get("RUN_ENDPOINT")) else Watcher()


@pytest.fixture
def gate():
    """Tasks block on it. It opens when the test ends, so that a failure leaves no thread behind."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def eager_switching():
    """Makes races likely."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)
