"""The table of alerts and thresholds, in table/, and what `make rules` writes from it."""
