"""PgBouncer, read through its admin console."""
