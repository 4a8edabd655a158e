import re
from pathlib import Path

from poolwatch.metrics.catalogue import SUBJECTS

ROOT = Path(__file__).parents[2]


def test_the_tree_of_questions_names_only_series_that_exist():
    named = set(re.findall(r"`(poolwatch[_:][\w:]+)`", (ROOT / "docs/why-is-it-slow.md").read_text()))
    recorded = re.findall(r"record: (\S+)", (ROOT / "alert_rules/recording.rules.yml").read_text())
    exported = [subject.prefix + metric.name for subject in SUBJECTS for metric in subject.metrics]
    assert named
    assert named - {*recorded, *exported} == set()
