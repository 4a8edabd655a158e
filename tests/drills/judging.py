"""Follows one drill's alerts, and says what is missing, late or false."""

import json
import re
import time

from tests.servers.http import get

CAUSE = "MetadataLockPileUp"
MOST_MEAN_GROWTH = 1.5


class Judge:
    def __init__(self, drill, ground):
        self.drill, self.ground, self.stage = drill, ground, ground.stages[drill.name]
        self.fired = {}  # By labels: seconds from the onset until Alertmanager had it.
        self.remedy = self.remedied_at = self.cleared_after = None
        self.page_faults = ["the page was never read"]
        self.onset = time.monotonic()
        self.stage.begin()
        if drill.program:  # It takes seconds to start what brings the incident about.
            self.onset = time.monotonic()

    def deliveries(self, name=None):
        return [
            one
            for one in self.ground.alertmanager.deliveries
            if one.labels.get("drill") == self.drill.name and name in (None, one.labels["alertname"])
        ]

    def observe(self, alerts):
        mine = [alert["labels"] for alert in alerts if alert["labels"].get("drill") == self.drill.name]
        for labels in mine:
            self.fired.setdefault(tuple(sorted(labels.items())), time.monotonic() - self.onset)
        if self.page_faults and not self._missing():
            self.page_faults = self._read_the_page()
        if (
            CAUSE in self.drill.delivered
            and not self.remedy
            and not (self._missing() or self.page_faults or self._unsaid())
        ):
            self._do_as_the_alert_says()
        elif self.remedy and not self.cleared_after and all(labels["alertname"] != CAUSE for labels in mine):
            self.cleared_after = time.monotonic() - self.remedied_at

    def _do_as_the_alert_says(self):
        statements = re.findall(r"^- `(.+?)`", self.deliveries(CAUSE)[0].annotations["description"], re.MULTILINE)
        self.remedy, self.remedied_at = statements[0], time.monotonic()
        self.stage.execute(self.remedy)

    def _read_the_page(self):
        """It must find something critical just where an alert is, and tell the drill's story as one cause."""
        if not self.stage.has_page:
            return []
        statuses = (json.loads(get(f"{url}/api/status")) for url in self.stage.applications + self.stage.exporters)
        findings = [finding for status in statuses for finding in status["findings"]]
        causes = [one for one in findings if (one["severity"], one["role"]) == ("critical", "cause")]
        told = [f"{one['headline']}. {one['story']} {one['site']}" for one in causes]
        if bool(causes) != any(("severity", "critical") in labels for labels in self.fired):
            return [
                f"the page and the alerts differ in severity: {[(one['severity'], one['kind']) for one in findings]}"
            ]
        story = self.drill.story.format(**self.stage.facts())
        if story and not (len(told) == 1 and re.search(story, told[0])):
            return [f"the page should have one critical cause, {story!r}, and has {told}"]
        return []

    def first_fired(self):
        """Seconds from the onset, by the alert's name."""
        return {dict(labels)["alertname"]: seconds for labels, seconds in reversed(self.fired.items())}

    def _missing(self):
        missing = [f"{name} did not reach the webhook" for name in self.drill.delivered if not self.deliveries(name)]
        return missing + [f"{name} did not fire" for name in self.drill.muted if name not in self.first_fired()]

    def awaited(self):
        clearing = [f"{CAUSE} outlasted `{self.remedy}`"] * self._is_clearing()
        early = ["it was cut short"] * (time.monotonic() - self.onset < self.drill.lasts)
        return self._missing() + self._unsaid() + self.page_faults + clearing + early

    def _is_clearing(self):
        return bool(self.remedy and not self.cleared_after)

    def _unsaid(self):
        unsaid = []
        for name, phrases in self.drill.says.items():
            texts = ["\n".join(one.annotations.values()) for one in self.deliveries(name)]
            texts = texts[:1] if name in self.drill.in_a_minute else texts  # It is the first page that wakes someone.
            wanted = [phrase.format(**self.stage.facts()) for phrase in phrases]
            if texts and not any(all(phrase in text for phrase in wanted) for text in texts):
                unsaid.append(f"{name} should say {wanted}, and says {texts[0]!r}")
        return unsaid

    def faults(self):
        drill, faults = self.drill, self.awaited()
        if not drill.delivered:
            faults += self._read_the_page()  # A quiet drill has no other moment at which to read it.
        for labels in map(dict, self.fired):
            name = labels["alertname"]
            expected = name in (*drill.delivered, *drill.muted, *drill.allowed)
            expected &= bool(drill.delivered) or labels["severity"] != "critical"
            if not expected or (drill.spared and labels.get("operation") == drill.spared):
                faults.append(f"{name} is a false alert: {labels}")
        for name in drill.in_a_minute:
            if (sent := self.deliveries(name)) and sent[0].at - self.onset > 60:
                faults.append(f"{name} took {sent[0].at - self.onset:.0f} s")
        for name in drill.muted:
            if any(one.at < (self.remedied_at or one.at + 1) for one in self.deliveries(name)):
                faults.append(f"{name} was not muted by its cause")
        if self.remedy and drill.tied:
            paged = {one.labels["alertname"] for one in self.deliveries() if one.receiver == "page"}
            faults += [f"{name} paged, though it is only a symptom" for name in paged - {CAUSE}]
        faults += [f"broken text: {one.annotations}" for one in self.deliveries() if _is_broken(one.annotations)]
        if drill.spared and self.mean_growth() > MOST_MEAN_GROWTH:
            faults.append(f"the mean is {self.mean_growth():.2f} times the usual, so it hid nothing")
        return faults

    def mean_growth(self):
        """The mean of the site's requests, over that of the spared ones at the same time and under the same load."""
        return self._mean('operation!="export"') / self._mean(f'operation="{self.drill.spared}"')

    def _mean(self, which):
        total = f'sum(rate(poolwatch_operation_duration_seconds_%s{{drill="{self.drill.name}", {which}}}[2m]))'
        return float(self.ground.prometheus.query(f"{total % 'sum'} / {total % 'count'}")[0]["value"][1])


def _is_broken(annotations):
    return re.search("error expanding|<no value>|NaN|<id>|%!", " ".join(annotations.values()))
