from tests.databases.conftest import never_backs_off  # noqa: F401
