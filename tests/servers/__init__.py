"""Real servers for tests, drills and benchmarks, each private and on loopback."""
