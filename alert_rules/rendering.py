"""Every file that comes from the table: the rule files, the page's limits, and the reference in the manual."""

import re
from pathlib import Path

from alert_rules.entries import DEFAULTS, FOLDER, SECTIONS, SUBJECTS, THRESHOLD, alerts
from alert_rules.prometheus import as_yaml, groups_by_file

ROOT = FOLDER.parent
_MANUAL = ROOT / "docs/alerts.md"
_GENERATED = "Generated from alert_rules/table/ by `make rules`."


def _limits() -> str:
    lines = [f'"""When a figure becomes a finding: the alerts\' default thresholds.\n\n{_GENERATED}\n"""']
    for subject in SUBJECTS:
        lines.append("")
        for name, value in subject.defaults.items():
            lines.append(f"{name.upper()} = {float(value) if name.endswith('_seconds') else value}")
    return "\n".join(lines) + "\n"


def _reference() -> str:
    lines = []
    for section in filter(alerts, SECTIONS.values()):
        lines += ["", f"### {section['title']}", "", "| Alert | When | For | Severity |", "|---|---|---|---|"]
        for entry in alerts(section):
            link = f"[`{entry['alert']}`](runbooks.md#{entry['alert'].lower()})"
            when = THRESHOLD.sub(lambda found: f"`{found[1]}` ({DEFAULTS[found[1]]})", entry["when"])
            lines.append(f"| {link} | {when} | {entry.get('for', '')} | {entry['severity']} |")
    return "\n".join(lines)


def _manual() -> str:
    before, _, after = re.split(r"(?s)(<!-- Generated.*<!-- End -->)", _MANUAL.read_text(encoding="utf-8"))
    return f"{before}<!-- {_GENERATED} -->\n{_reference()}\n\n<!-- End -->{after}"


def rendered() -> dict[Path, str]:
    header = f"# {_GENERATED} To change a threshold, see docs/alerts.md.\n"
    files = {FOLDER / f"{name}.rules.yml": header + as_yaml({"groups": its}) for name, its in groups_by_file().items()}
    return files | {ROOT / "exporter/poolwatch/diagnosis/thresholds.py": _limits(), _MANUAL: _manual()}
