"""The alert rules, as one resource of the Prometheus Operator."""

from pathlib import Path

import yaml

from alert_rules.entries import FOLDER
from alert_rules.prometheus import as_yaml

FILE = Path(__file__).parent / "kubernetes/rules.yaml"


def rendered() -> str:
    files = (yaml.safe_load(path.read_bytes()) for path in sorted(FOLDER.glob("*.rules.yml")))
    resource = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "poolwatch"},
        "spec": {"groups": [group for file in files for group in file["groups"]]},
    }
    return f"# Generated from alert_rules/ by `make rules`. Do not edit.\n{as_yaml(resource)}"
