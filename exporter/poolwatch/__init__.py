"""Connection-pool, thread-pool and database-lock health, for Prometheus."""
