"""Live objects to snapshots, with one small adapter per library."""
