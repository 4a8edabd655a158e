"""Reads the table. In an entry, $name is a threshold from thresholds.yml, and @name a phrase from phrases.yml."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from poolwatch.model.labels import GENERAL_EXECUTORS

FOLDER = Path(__file__).parent
THRESHOLD = re.compile(r"\$([a-z]\w+)")


def _read(name: str) -> dict[str, Any]:
    return yaml.safe_load((FOLDER / f"table/{name}.yml").read_bytes())


@dataclass(frozen=True)
class Subject:
    """A kind of thing that has thresholds."""

    name: str
    series: str
    defaults: dict[str, float]
    label: str = ""

    @property
    def identity(self) -> str:
        """The labels for which a threshold can be changed."""
        return f"job, {self.label}" if self.label else "job"


SUBJECTS = [Subject(name, **fields) for name, fields in _read("thresholds").items()]
SUBJECT_OF = {threshold: subject for subject in SUBJECTS for threshold in subject.defaults}
DEFAULTS = {threshold: subject.defaults[threshold] for threshold, subject in SUBJECT_OF.items()}

# The exporter's labels on which rules rest. Prometheus renames one that a target has too.
_RELIED_ON = sorted(
    {one.label for one in SUBJECTS if one.label} | {"kind", "outcome", "role", "server", "site", "subject"}
)
_RENAMED = (
    f'label_replace(group by (cluster, namespace, job) ({{__name__=~"poolwatch_.+", exported_{label}!=""}}), '
    f'"label", "{label}", "", "")'
    for label in _RELIED_ON
)
PHRASES = _read("phrases") | {"general": "|".join(GENERAL_EXECUTORS), "renamed": "\nor ".join(_RENAMED)}

# Each is one rule file and, if it has alerts, one section of the reference.
_NAMES = ("locks", "databases", "connection-pools", "executors", "queues", "operations", "monitor", "recording")
SECTIONS = {name: _read(name) for name in _NAMES}


def alerts(*sections: dict[str, Any]) -> list[dict[str, Any]]:
    groups = (group for section in sections or SECTIONS.values() for group in section["groups"])
    return [entry for group in groups for entry in group["rules"] if "alert" in entry]


def thresholds_of(entry: dict[str, Any]) -> set[str]:
    return set(THRESHOLD.findall(entry["expr"]))
