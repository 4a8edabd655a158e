"""Snapshots to metric families."""
