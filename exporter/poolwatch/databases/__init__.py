"""SQL to snapshots, with one folder per engine."""
