"""Library-neutral trackers of tasks, checkouts, operations and stacks, which turn events into snapshots."""
