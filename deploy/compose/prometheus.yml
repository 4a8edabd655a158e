global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alert_rules/*.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: poolwatch-demo
    basic_auth: {username: demo, password: demo-only}
    static_configs:
      - targets: ["demo:10480"]
        # An application and its database's exporter share this label, so that a cause can mute its symptoms.
        labels: {database: shop}
