"""The table, as plain Prometheus rules."""

import re
from typing import Any

import yaml

from alert_rules.entries import PHRASES, SECTIONS, SUBJECT_OF, SUBJECTS, THRESHOLD

Rule = dict[str, Any]

_RUNBOOKS = '{{ with query "poolwatch:runbooks" }}{{ . | first | label "url" }}{{ else }}docs/runbooks.md{{ end }}'


def _with_thresholds(expr: str) -> str:
    def joined(found: re.Match[str]) -> str:
        return f'on ({SUBJECT_OF[found[1]].identity}) group_left () poolwatch:threshold{{threshold="{found[1]}"}}'

    return THRESHOLD.sub(joined, expr)


def _with_phrases(text: str) -> str:
    return re.sub(r"@(\w+)", lambda found: _with_phrases(PHRASES[found[1]]), text)


def _rule(entry: Rule) -> Rule:
    rule = {key: entry[key] for key in ("alert", "record", "expr", "for") if key in entry}
    rule["expr"] = _with_phrases(_with_thresholds(entry["expr"]))
    if "alert" in entry:
        rule["labels"] = {"severity": entry["severity"]}
        rule["annotations"] = {key: _with_phrases(entry[key]) for key in ("summary", "description")}
        rule["annotations"]["runbook_url"] = f"{_RUNBOOKS}#{entry['alert'].lower()}"
    return rule


def _threshold_rules() -> list[Rule]:
    """They give each thing that is watched its thresholds, as poolwatch:threshold."""
    rules: list[Rule] = []
    for subject in SUBJECTS:
        present = f"poolwatch:{subject.name}:present"
        rules.append({"record": present, "expr": f"group by ({subject.identity}) ({subject.series})"})
        rules += (
            {"record": "poolwatch:threshold:default", "labels": {"threshold": name}, "expr": f"{value} * {present}"}
            for name, value in subject.defaults.items()
        )
    labels = list(dict.fromkeys(subject.label for subject in SUBJECTS if subject.label))
    unnamed = ", ".join(f'{label}=""' for label in labels)
    most_specific_first = (
        "poolwatch:threshold:chosen",
        'ignoring (job) group_left () poolwatch:threshold:chosen{job=""}',
        f"on (threshold, job) group_left () poolwatch:threshold:chosen{{{unnamed}}}",
        f'on (threshold) group_left () poolwatch:threshold:chosen{{job="", {unnamed}}}',
    )
    overridden = "".join(f"0 * poolwatch:threshold:default + {one}\nor " for one in most_specific_first)
    # Two overrides that differ only in some other label would otherwise fail the join, and silence every alert.
    chosen = f"max by (threshold, job, {', '.join(labels)}) (poolwatch:threshold:override)"
    return [
        *rules,
        {"record": "poolwatch:threshold:chosen", "expr": chosen},
        {"record": "poolwatch:threshold", "expr": f"{overridden}poolwatch:threshold:default\n"},
    ]


def groups_by_file() -> dict[str, list[Rule]]:
    files = {
        name: [group | {"rules": [_rule(entry) for entry in group["rules"]]} for group in section["groups"]]
        for name, section in SECTIONS.items()
    }
    files["thresholds"] = [{"name": "poolwatch-thresholds", "interval": "15s", "rules": _threshold_rules()}]
    return files


class _Readable(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Readable.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def as_yaml(document: object) -> str:
    return yaml.dump(document, Dumper=_Readable, sort_keys=False, width=120)
