"""Bounds on label values."""

# The series that takes whatever is beyond a label's cap, so that totals stay right.
OTHER = "__other__"

# The user of the server's own sessions and of replication's, as MySQL calls it. Alerts advise ending none of them.
SYSTEM_USER = "system user"

# Distinct names for each of executors, connection pools, event loops and operations.
MAX_NAMES = 500
MAX_NAME_LENGTH = 200

# Executors that run any blocking call for async code. An exception there is often the answer that the caller expects.
GENERAL_EXECUTORS = ("anyio", "asgiref", "asgiref-shared", "asyncio")
