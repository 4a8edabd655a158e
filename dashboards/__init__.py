"""The source of the Grafana dashboards in this folder. `make dashboards` writes the JSON."""
