"""The levels at which a panel changes colour, from the table of alerts."""

from dataclasses import dataclass

from alert_rules.entries import DEFAULTS, alerts, thresholds_of

_COLOURS = {"warning": "orange", "critical": "red"}


@dataclass(frozen=True)
class Level:
    value: float
    colour: str
    meaning: str


ANY_WAITING = Level(1, "yellow", "Yellow: something waits, which alone raises no alert.")


def level(alert: str, threshold: str) -> Level:
    """The default of one of an alert's thresholds, in the colour of the mildest severity that uses it."""
    entry = next(one for one in alerts() if one["alert"] == alert and threshold in thresholds_of(one))
    colour = _COLOURS[entry["severity"]]
    return Level(float(DEFAULTS[threshold]), colour, f"{colour.title()}: the default {threshold} of {alert}.")


def levels(alert: str, thresholds: str) -> list[Level]:
    """Of an alert that has both severities. Each stands for the {} in its threshold's name."""
    return [level(alert, thresholds.format(severity)) for severity in _COLOURS]
