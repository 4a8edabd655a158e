"""gevent's ways of waiting. Its sockets are found as any greenlet's are."""

from poolwatch.hooks.integration import Integration

INTEGRATION = Integration(waits={"sleep": "sleep", "acquire": "lock", "communicate": "child"})
