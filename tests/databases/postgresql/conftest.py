from contextlib import ExitStack, closing

import pytest

from poolwatch.databases.target import Target
from tests.databases.readers import Reader
from tests.staging.postgresql import staged


@pytest.fixture
def stage(postgresql):
    with staged(postgresql) as stage:
        yield stage


@pytest.fixture
def reader_of():
    with ExitStack() as readers:
        yield lambda url, **options: readers.enter_context(
            closing(Reader(Target("main", "postgresql", url, **options)))
        )


@pytest.fixture
def reader(stage, reader_of):
    return reader_of(stage.monitor_url)
