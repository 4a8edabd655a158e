"""Bounds on label values."""

# The series that takes whatever is beyond a label's cap, so that totals stay right.
OTHER = "__other__"

# Distinct names for each of executors, connection pools, event loops and operations.
MAX_NAMES = 500
MAX_NAME_LENGTH = 200
