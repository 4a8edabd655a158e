"""Deployment files. `make dashboards` writes kubernetes/rules.yaml."""
