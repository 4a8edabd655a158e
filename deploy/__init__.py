"""Deployment files. `make rules` writes kubernetes/rules.yaml."""
