import os
from contextlib import ExitStack
from functools import cache

import pytest
from hypothesis import settings

from tests.servers.mysql import mysql_server

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")

MYSQL_FLAVOURS = os.environ.get("MYSQL_FLAVOURS", "mysql-8.4 mariadb").split()
LONGEST_FILES = {"test_cpython_executors.py", "test_drills.py", "test_other_pythons.py"}


@pytest.fixture(scope="session")
def shared_mysql():
    """Returns the one server of a flavour and set of options. Tests leave it as they found it."""
    with ExitStack() as servers:
        yield cache(lambda flavour, *options: servers.enter_context(mysql_server(flavour, *options)))


@pytest.fixture(scope="session")
def mysql(shared_mysql):
    return shared_mysql("mysql-8.4")


@pytest.fixture(scope="session", params=MYSQL_FLAVOURS)
def any_mysql(shared_mysql, request):
    return shared_mysql(request.param)


@pytest.fixture(scope="session")
def postgresql():
    from tests.servers.postgresql import postgresql_server

    with postgresql_server() as server:
        yield server


def pytest_collection_modifyitems(items):
    """Files that mostly wait, for minutes, go first, so that the rest run beside them and not before them."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)
