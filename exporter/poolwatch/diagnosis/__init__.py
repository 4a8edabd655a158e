"""Snapshots to findings in words. Pure: no clock, no I/O."""
