apiVersion: 1
providers:
  - name: poolwatch
    type: file
    folder: poolwatch
    options:
      path: /etc/poolwatch/dashboards
