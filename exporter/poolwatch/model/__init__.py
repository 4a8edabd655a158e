"""Frozen snapshots: what a pool, an operation or a database looks like at one instant."""
