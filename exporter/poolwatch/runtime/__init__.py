"""How poolwatch lives in someone else's process: its state, its threads, and what it does at a fork."""
