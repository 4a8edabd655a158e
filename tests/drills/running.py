"""Runs drills side by side, and reports on them."""

import time

from tests.drills.judging import Judge
from tests.drills.staging import drill_ground


class Outcome:
    def __init__(self, judges, ground):
        # Where this is seconds, the machine was too busy for the times to mean anything.
        (slowest,) = ground.prometheus.query("topk(1, max_over_time(scrape_duration_seconds[1h]))")
        job, seconds = slowest["metric"]["job"], float(slowest["value"][1])
        self.table = f"{_table(judges)}\nThe slowest scrape, of {job}, took {seconds:.2f} s."
        self.faults = {judge.drill.name: judge.faults() for judge in judges}
        rules = [rule for group in ground.prometheus.api("rules")["groups"] for rule in group["rules"]]
        self.faults["rules"] = [f"{rule['name']}: {rule['lastError']}" for rule in rules if rule.get("lastError")]


def run_drills(drills, *, timeout, panels=()):
    """Ends when every drill has shown what it must. Each panel, a title and a query, must have had data by then."""
    began = time.time()
    with drill_ground(drills) as ground:
        judges = [Judge(drill, ground) for drill in drills]
        deadline = time.monotonic() + timeout
        while any(judge.awaited() for judge in judges) and time.monotonic() < deadline:
            time.sleep(1)
            alerts = ground.alertmanager.alerts()
            for judge in judges:
                judge.observe(alerts)
        outcome = Outcome(judges, ground)
        outcome.faults["panels"] = [
            f"{title} has no data: {query}" for title, query in panels if not _has_data(ground.prometheus, query, began)
        ]
        return outcome


def _has_data(prometheus, query, since):
    series = prometheus.api("query_range", query=query, start=since, end=time.time(), step=5)["result"]
    return any(value != "NaN" for one in series for _, value in one["values"])


def _table(judges):
    lines = [f"{'Drill, and its alerts':<34}{'Fired':>7}{'Webhook':>9}   (seconds from the onset)"]
    for judge in judges:
        lines.append(judge.drill.name + ("" if judge.fired else ": quiet"))
        for name, seconds in sorted(judge.first_fired().items(), key=lambda item: item[1]):
            sent = judge.deliveries(name)
            webhook = f"{sent[0].at - judge.onset:.0f}" if sent else "-"
            lines.append(f"  {name:<32}{seconds:>7.0f}{webhook:>9}")
        if judge.cleared_after:
            at = judge.remedied_at - judge.onset
            lines.append(f"  The alert's `{judge.remedy}`, run at {at:.0f}, cleared it in {judge.cleared_after:.0f} s.")
        if judge.drill.spared:
            lines.append(f"  The site's mean latency is {judge.mean_growth():.2f} times that of {judge.drill.spared}.")
    return "\n".join(lines)
