"""Bounds on label values."""

# The series that takes whatever is beyond a label's cap, so that totals stay right.
OTHER = "__other__"

# The user of the server's own sessions and of replication's, as MySQL calls it. Alerts advise ending none of them.
SYSTEM_USER = "system user"

# Distinct names for each of executors, connection pools, event loops and operations.
MAX_NAMES = 500
MAX_NAME_LENGTH = 200
