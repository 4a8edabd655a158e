"""Writes a promtool test of the shipped rules, and runs it."""

import json
import re
import tempfile
from itertools import accumulate
from pathlib import Path

from alert_rules.entries import alerts
from poolwatch.model.histogram import EDGES
from tests.rules.shipped import FILES, GROUPS, own_rules_file
from tests.servers.prometheus import promtool

STEP = 15
# No rule knows the last three, and every alert must keep them.
WHERE = {"job": "shop", "instance": "a:1", "cluster": "eu", "namespace": "prod", "pod": "shop-0"}

SERVICE = {label: value for label, value in WHERE.items() if label not in ("instance", "pod")}


def selector(name, labels):
    return name + "{" + ", ".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"


def plain_description(alert):
    return next(entry for entry in alerts() if entry["alert"] == alert)["description"].partition(" @cause")[0]


def histogram(name, durations):
    """The buckets' growth in one step, given how many events took each duration."""
    base, _, labels = name.partition("{")
    return {
        f'{base}_bucket{{le="{edge}", {labels}': sum(count for took, count in durations.items() if took <= float(edge))
        for edge in (*EDGES, "+Inf")
    } | {
        f"{base}_count{{{labels}": sum(durations.values()),
        f"{base}_sum{{{labels}": sum(took * count for took, count in durations.items()),
    }


class Simulation:
    def __init__(self, *own_rules, scrape_seconds=STEP):
        self.own_rules, self.series = own_rules, {}
        self.test = {
            "interval": f"{scrape_seconds}s",
            "promql_expr_test": [],
            "alert_rule_test": [],
        }

    def given(self, series, **where):
        """Each series' values are in promtool's notation. Names starting `_` stand for `poolwatch_…`."""
        for text, values in series.items():
            name, _, own = re.sub("^_", "poolwatch_", text).rstrip("}").partition("{")
            full = f"{selector(name, WHERE | where)[:-1]}, {own}}}"
            self.series[full] = str(values)
            if operation := re.search('operation="[^"]*"', own) if name.startswith("poolwatch_operation") else None:
                # The exporter has this gauge for every operation.
                always = f"{selector('poolwatch_operation_in_progress', WHERE | where)[:-1]}, {operation[0]}}}"
                self.series.setdefault(always, "0x300")
        return self

    def given_steps(self, steps, **where):
        """Each step maps a series to its value or, for a counter, to its growth."""
        series = {}
        for name in steps[-1]:
            values = [step.get(name, 0) for step in steps]
            series[name] = " ".join(
                map(str, accumulate(values) if re.search("_total|_bucket|_count|_sum", name) else values)
            )
        return self.given(series, **where)

    def expect(self, at, expression, *samples):
        """Each sample is a pair of labels and a value."""
        expected = [{"labels": selector("", labels), "value": value} for labels, value in samples]
        self.test["promql_expr_test"].append({"expr": expression, "eval_time": f"{at}s", "exp_samples": expected})
        return self

    def expect_value(self, at, expression, value):
        return self.expect(at, f"round(sum({expression}), 0.125)", ({}, value))

    def expect_firing(self, at, *names, **where):
        firing = selector("ALERTS", {"alertstate": "firing", **where})
        return self.expect(at, f"group by (alertname) ({firing})", *(({"alertname": name}, 1) for name in names))

    def expect_never(self, until, **labels):
        firing = selector("ALERTS", {"alertstate": "firing", **labels})
        return self.expect(until, f"max_over_time({firing}[{until + 1}s])")

    def expect_alert(self, at, name, labels, summary, description=None, runbooks="docs/runbooks.md"):
        """The only one of its name. A description that is plain text need not be repeated."""
        annotations = {
            "summary": summary,
            "description": description or plain_description(name),
            "runbook_url": f"{runbooks}#{name.lower()}",
        }
        expected = [{"exp_labels": labels, "exp_annotations": annotations}]
        self.test["alert_rule_test"].append({"alertname": name, "eval_time": f"{at}s", "exp_alerts": expected})
        return self

    def run(self):
        inputs = [{"series": name, "values": values} for name, values in self.series.items()]
        with tempfile.TemporaryDirectory() as folder:
            test = {
                "rule_files": [str(file) for file in (own_rules_file(folder, self.own_rules), *FILES)],
                "group_eval_order": ["own", *(group["name"] for group in GROUPS)],
                "evaluation_interval": f"{STEP}s",
                "tests": [self.test | {"input_series": inputs}],
            }
            file = Path(folder, "test.yml")
            file.write_text(json.dumps(test))
            promtool("test", "rules", file)
