"""The opt-in watchdog: `policy` and `cases` decide, and `watchdog` looks and acts."""
