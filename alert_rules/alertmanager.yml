# An Alertmanager configuration to start from. Put in your own two URLs.
route:
  receiver: chat
  # One notification for each pool, queue or database, however many instances and operations suffer.
  group_by: [alertname, cluster, namespace, job, pool, loop, queue, target]
  # Long enough for a cause to arrive, and mute a symptom that fired just before it.
  group_wait: 30s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    - matchers: [alertname="LockPileUpRecent"]
      receiver: nobody
    - matchers: [severity="critical"]
      receiver: page
      group_wait: 2s
      repeat_interval: 1h
    - matchers: [severity="info"]
      repeat_interval: 24h

receivers:
  - name: nobody
  - name: page
    webhook_configs:
      - url: http://127.0.0.1:5001/page
  - name: chat
    webhook_configs:
      - url: http://127.0.0.1:5001/chat

# "equal" also holds where both alerts lack a label, so each rule requires the label that ties the two together.
inhibit_rules:
  # Critical mutes the same alert's warning, for the same pool or database.
  - source_matchers: [severity="critical", pool!="", instance!=""]
    target_matchers: [severity="warning"]
    equal: [alertname, cluster, namespace, job, instance, pool]
  - source_matchers: [severity="critical", target!="", instance!=""]
    target_matchers: [severity="warning"]
    equal: [alertname, cluster, namespace, job, instance, target]

  # A pile-up or hot row that pages mutes its symptoms, until they have faded, wherever "database" is the same.
  # ExecutorDeadlocked and RetryLoop stay: they outlast the lock.
  - source_matchers: &lock
      - &pile-up alertname=~"(Metadata|Server|Row)LockPileUp|HotRow|LockPileUpRecent"
      - severity!="warning"
      - database!=""
    target_matchers: ['alertname=~"Connection(PoolSaturated|AcquireSlow|AcquireTimeouts|Leak)"']
    equal: [cluster, database]
  - source_matchers: *lock
    target_matchers: ['alertname=~"Operation(Slow|Failing|SlowAndFailing|Stuck)|Executor(Failing|SlowAndFailing)"']
    equal: [cluster, database]
  - source_matchers: *lock
    target_matchers: ['alertname=~"RequestsQueued|BrokerBacklog"']
    equal: [cluster, database]
  - source_matchers: *lock
    target_matchers: ['alertname=~"Executor(Stalled|TaskStuck|BacklogGrowing|QueueWaitHigh|QueueNearlyFull|Rejecting)"']
    equal: [cluster, database]

  # It also mutes what it does to its own server.
  - source_matchers: &own-server [*pile-up, severity!="warning", target!=""]
    target_matchers:
      - alertname=~"Database(NearMaxConnections|IdleTransaction|LongDDL|SlowQueries)|CoreTableSlowQueries"
    equal: [cluster, namespace, job, instance, target]
  - source_matchers: *own-server
    target_matchers: ['alertname=~"LockWaitLong|LockTimeoutStorm"']
    equal: [cluster, namespace, job, instance, target]
  - source_matchers: [alertname="ReplicationBlocked", target!=""]
    target_matchers: [alertname="LockWaitLong"]
    equal: [cluster, namespace, job, instance, target]

  # A dead executor mutes the lesser alerts on that executor.
  - source_matchers: [alertname="ExecutorDeadlocked", pool!=""]
    target_matchers: [alertname="ExecutorStalled"]
    equal: [cluster, namespace, job, instance, pool]
  - source_matchers: ['alertname=~"Executor(Deadlocked|Stalled)"', pool!=""]
    target_matchers: ['alertname=~"Executor(TaskStuck|BacklogGrowing|QueueWaitHigh|QueueNearlyFull|Rejecting)"']
    equal: [cluster, namespace, job, instance, pool]

  # Queued requests say all that the server's own executor would.
  - source_matchers: [alertname="RequestsQueued", instance!=""]
    target_matchers:
      - alertname=~"Executor(Stalled|BacklogGrowing|QueueWaitHigh|QueueNearlyFull|SlowAndFailing)"
      - pool=~"gunicorn|uwsgi|waitress|granian"
    equal: [cluster, namespace, job, instance]

  # A task that is retried over and over fails over and over.
  - source_matchers: [alertname="RetryLoop", operation!=""]
    target_matchers: [alertname="OperationFailing"]
    equal: [cluster, namespace, job, operation]

  # "Slow and failing" says all that "slow" does.
  - source_matchers: [alertname="ExecutorSlowAndFailing", pool!=""]
    target_matchers: [alertname="ExecutorQueueWaitHigh"]
    equal: [cluster, namespace, job, instance, pool]
  - source_matchers: [alertname="OperationSlowAndFailing", operation!=""]
    target_matchers: [alertname="OperationSlow"]
    equal: [cluster, namespace, job, instance, operation]
