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
    # What waits for the same thing as some trouble does, or holds part of what is in trouble, has no excuse.
    at_fault = {one.waits_for for one in troubles if one.waits_for} | {(one.link, one.subject) for one in troubles}
    told = [
        one
        for one in findings
        if not one.is_trouble and (one.severity != "info" or at_fault.isdisjoint((one.waits_for, *one.because)))
    ]
    for finding in troubles:
        if symptoms := effects[id(finding)]:
            alone = finding if upstream[id(finding)] else _as_aftermath(finding)
            told.append(_as_cause(alone, [one for one in symptoms if one is not finding]))
        else:
            cause = _root(finding, upstream)
            effect = replace(finding, because=((cause.link, cause.subject),), began_with=cause.headline, needs="")
            told.append(replace(effect, role="effect", steps=[Step(f"Deal with the cause first: {cause.headline}.")]))
    return most_causal_first(told)


def continued(findings: Sequence[Finding], earlier: Sequence[Finding]) -> list[Finding]:
    """A symptom stays one while it has no evidence of its own, as when a server has killed its stuck workers."""
    symptoms = {(one.link, one.subject): one for one in earlier if one.began_with}

    def carry(now: Finding) -> Finding:
        before = symptoms.get((now.link, now.subject))
        has_evidence = now.link == "database" or (now.waits_for and not now.waits_for.startswith("import"))
        if not (before and now.is_trouble) or has_evidence:
            return now
        return replace(now, because=now.because + before.because[-1:], began_with=before.began_with)

    return [carry(one) for one in findings]


def _as_aftermath(finding: Finding) -> Finding:
    if not finding.began_with:
        return finding
    told = f"It began as a symptom of this, which has ended: {finding.began_with}."
    return replace(finding, story=f"{finding.story} {told}", needs="")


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
    has_a_holder = finding.kind == "lock-pile-up"  # Its waiters' lines are innocent.
    return replace(
        finding,
        role="cause",
        severity="critical" if any(one.severity == "critical" for one in symptoms) else finding.severity,
        story=f"{sentence(harm)} {finding.story}" if harm and not finding.harm else finding.story,
        site=finding.site or next((one.site for one in symptoms if one.site and not has_a_holder), ""),
    )
