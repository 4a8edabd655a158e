"""Which findings follow from which. Only evidence makes one a symptom: without any, it is a cause of its own."""

from collections.abc import Sequence
from dataclasses import replace

from poolwatch.diagnosis.findings import Finding, Step, depth, most_causal_first
from poolwatch.diagnosis.words import sentence


def linked(findings: Sequence[Finding]) -> list[Finding]:
    troubles = sorted((one for one in findings if one.is_trouble), key=depth)
    upstream = {id(one): _upstream(one, troubles) for one in troubles}
    effects: dict[int, list[Finding]] = {id(one): [] for one in troubles}
    for finding in troubles:
        effects[id(_root(finding, upstream))].append(finding)
    # What waits for the same thing as some trouble does has no excuse.
    at_fault = {one.waits_for for one in troubles if one.waits_for}
    told = [
        one for one in findings if not one.is_trouble and not (one.severity == "info" and one.waits_for in at_fault)
    ]
    for finding in troubles:
        if symptoms := effects[id(finding)]:
            told.append(_as_cause(finding, [one for one in symptoms if one is not finding]))
        else:
            first = Step(f"Deal with the cause first: {_root(finding, upstream).headline}.")
            told.append(replace(finding, role="effect", steps=[first], needs=""))
    return most_causal_first(told)


def _upstream(finding: Finding, troubles: Sequence[Finding]) -> Finding | None:
    for subject in finding.because:
        if found := next((one for one in troubles if one is not finding and (one.link, one.subject) == subject), None):
            return found
    # Two that wait for the same thing are one story, which the one nearer to that thing tells.
    alike = (one for one in troubles if finding.waits_for and one.waits_for == finding.waits_for)
    return first if (first := next(alike, None)) is not finding else None


def _root(finding: Finding, upstream: dict[int, Finding | None]) -> Finding:
    path = [finding]
    while following := upstream[id(path[-1])]:
        if any(one is following for one in path):
            cycle = path[[id(one) for one in path].index(id(following)) :]
            return min(cycle, key=lambda one: (depth(one), one.subject, one.kind))
        path.append(following)
    return path[-1]


def _as_cause(finding: Finding, symptoms: Sequence[Finding]) -> Finding:
    """It is as severe as the harm that it does, and its story begins there."""
    harm = next((one.harm for one in reversed(symptoms) if one.harm), "")
    return replace(
        finding,
        role="cause",
        severity="critical" if any(one.severity == "critical" for one in symptoms) else finding.severity,
        story=f"{sentence(harm)} {finding.story}" if harm and not finding.harm else finding.story,
        site=finding.site or next((one.site for one in symptoms if one.site), ""),
    )
