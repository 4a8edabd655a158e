title: Connection pools
groups:
  - name: poolwatch-connection-pools
    interval: 15s
    rules:
      - alert: ConnectionPoolSaturated
        when: The share in use exceeds $connection_use_warning_ratio
        expr: poolwatch_connection_pool_utilization_ratio > $connection_use_warning_ratio
        for: 5m
        severity: warning
        summary: &saturated-summary >-
          Connection pool {{ $labels.pool }} of @instance is @share in use.
        description: &saturated >-
          Full with waiters means a slow database. Long-held idle connections mean a leak, or a transaction around a
          slow call. Short holds mean that the pool is too small. @cause

      - alert: ConnectionPoolSaturated
        when: The share in use exceeds $connection_use_critical_ratio, and callers wait
        expr: |
          poolwatch_connection_pool_utilization_ratio > $connection_use_critical_ratio
          unless poolwatch_connection_pool_waiters == 0
        for: 1m
        severity: critical
        summary: *saturated-summary
        description: *saturated

      - alert: ConnectionAcquireSlow
        when: The p99 wait, or the oldest waiter's, exceeds $connection_acquire_warning_seconds
        expr: poolwatch:connection_pool_wait:seconds > $connection_acquire_warning_seconds
        for: 2m
        severity: warning
        summary: &slow-summary >-
          Connection pool {{ $labels.pool }} of @instance keeps callers waiting for @duration.
        description: &slow >-
          That is the p99 wait or the oldest waiter's, whichever is longer. The status page shows who holds the
          connections. @cause

      - alert: ConnectionAcquireSlow
        when: The p99 wait, or the oldest waiter's, exceeds $connection_acquire_critical_seconds
        expr: poolwatch:connection_pool_wait:seconds > $connection_acquire_critical_seconds
        for: 1m
        severity: critical
        summary: *slow-summary
        description: *slow

      - alert: ConnectionAcquireTimeouts
        when: Timeouts in 5 minutes exceed $connection_acquire_timeouts
        expr: poolwatch:connection_pool_acquire_timeouts:increase5m > $connection_acquire_timeouts
        severity: warning
        summary: Connection pool {{ $labels.pool }} of @instance timed out about @count callers in five minutes.
        description: They never got a connection. The status page shows who holds the connections. @cause

      - alert: ConnectionLeak
        when: A checkout is older than $connection_leak_seconds
        expr: poolwatch_connection_pool_oldest_checkout_seconds > $connection_leak_seconds
        severity: warning
        summary: Connection pool {{ $labels.pool }} of @instance has had a connection checked out for @duration.
        description: It was probably never returned. The status page shows the line that checked it out. @cause

      # One burst is not worth a message, so it must outlast the window.
      - alert: ConnectionsDiscarded
        when: Connections that a full pool could not keep, in 5 minutes, exceed $connection_discards
        expr: increase(poolwatch_connection_pool_connections_discarded_total[5m]) > $connection_discards
        for: 10m
        severity: info
        summary: Connection pool {{ $labels.pool }} of @instance discarded about @count connections in five minutes.
        description: It is smaller than the number of its callers, so each of those paid for a new connection.
