"""The levels at which a panel changes colour, read from the alert rules."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

RULES = Path(__file__).parents[1] / "alert_rules"
_COLOURS = {"warning": "orange", "critical": "red"}


@dataclass(frozen=True)
class Level:
    value: float
    colour: str
    meaning: str


ANY_WAITING = Level(1, "yellow", "Yellow: something waits, which alone raises no alert.")


@cache
def rule_groups() -> list[dict[str, Any]]:
    files = (yaml.safe_load(path.read_bytes()) for path in sorted(RULES.glob("*.rules.yml")))
    return [group for file in files for group in file["groups"]]


def level(alert: str, threshold: str) -> Level:
    """The default of one of an alert's thresholds, in the colour of that alert's severity."""
    rules = [rule for group in rule_groups() for rule in group["rules"]]
    (default,) = (
        rule["expr"]
        for rule in rules
        if rule.get("record") == "poolwatch:threshold:default" and rule["labels"]["threshold"] == threshold
    )
    (colour,) = (
        _COLOURS[rule["labels"]["severity"]]
        for rule in rules
        if rule.get("alert") == alert and f'threshold="{threshold}"' in rule["expr"]
    )
    value = float(default.partition("*")[0])
    return Level(value, colour, f"{colour.title()}: the default {threshold} of {alert}.")
