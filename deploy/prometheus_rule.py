"""The alert rules, as one resource of the Prometheus Operator."""

from pathlib import Path

import yaml

from dashboards.levels import rule_groups

FILE = Path(__file__).parent / "kubernetes/rules.yaml"


class _Readable(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Readable.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def rendered() -> str:
    resource = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {"name": "poolwatch"},
        "spec": {"groups": rule_groups()},
    }
    body = yaml.dump(resource, Dumper=_Readable, sort_keys=False, width=120)
    return f"# Generated from alert_rules/ by `make dashboards`. Do not edit.\n{body}"
