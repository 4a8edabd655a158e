"""What is in alert_rules/."""

from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "alert_rules"
# In the order in which each feeds the next.
FILES = sorted(
    FOLDER.glob("*.rules.yml"), key=lambda file: [file.name.startswith(first) for first in ("java", "thresh", "record")]
)[::-1]
GROUPS = [group for file in FILES for group in yaml.safe_load(file.read_text())["groups"]]
RULES = [rule for group in GROUPS for rule in group["rules"]]
ALERTS = [rule for rule in RULES if "alert" in rule]
DEFAULTS = {
    rule["labels"]["threshold"]: float(rule["expr"].split()[0])
    for rule in RULES
    if rule.get("record") == "poolwatch:threshold:default"
}


def override(threshold, value, **labels):
    """A rule for the user's own file, as docs/alerts.md has it."""
    labels = {"threshold": threshold, **labels}
    return {"record": "poolwatch:threshold:override", "labels": labels, "expr": f"vector({value})"}


def own_rules_file(folder, rules):
    file = Path(folder, "own.rules.yml")
    file.write_text(yaml.safe_dump({"groups": [{"name": "own", "interval": "15s", "rules": list(rules)}]}))
    return file
