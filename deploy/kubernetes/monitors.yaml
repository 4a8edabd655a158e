# The exporter.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: poolwatch
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: poolwatch}
  endpoints:
    - port: metrics
      interval: 15s
      scrapeTimeout: 10s
      metricRelabelings:
        - {action: replace, sourceLabels: [target], regex: (.+), targetLabel: database}
---
# Applications that watch their own pools: any pod with the label poolwatch=enabled and a port named poolwatch.
# A pod's "database" label names the target that it uses, so that a lock pile-up there mutes its symptoms here.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: poolwatch-applications
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels: {poolwatch: enabled}
  jobLabel: app.kubernetes.io/name
  podTargetLabels: [database]
  podMetricsEndpoints:
    - port: poolwatch
      interval: 15s
      scrapeTimeout: 10s
