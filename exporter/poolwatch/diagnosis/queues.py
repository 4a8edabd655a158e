"""What waits in front of an application: on a listening socket, or in a broker."""

from poolwatch.diagnosis import thresholds
from poolwatch.diagnosis.crowds import Crowds, story
from poolwatch.diagnosis.findings import Finding, Step, Subject, facts, severity
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.trends import Trend
from poolwatch.diagnosis.waits import own_listener
from poolwatch.diagnosis.words import code, count, sentence, share, span, wait
from poolwatch.model.brokers import BrokerQueueSnapshot
from poolwatch.model.listeners import ListenerSnapshot


def listener_finding(seen: Observation, trend: Trend[ListenerSnapshot], crowds: Crowds) -> Finding | None:
    listener = trend.now
    waited, queued = trend.age(listener.oldest_queued_at), listener.queued or 0
    # Where it is an executor's queue, that one's finding tells of it.
    if waited <= thresholds.EXECUTOR_QUEUE_WAIT_SECONDS or listener.executor:
        return None
    unmoved = crowds.unmoved()
    callers = [one for one in unmoved if own_listener(seen, one.stacks[0].wait) is listener]
    stuck = [one for one in unmoved if one not in callers]
    crowd = next(iter(callers or stuck), None)
    because: list[Subject] = [crowd.because] if crowd and crowd.because else []
    because += (("event_loop", one.now.name) for one in seen.event_loops)
    because += (("executor", one.pool) for one in (crowd.stacks[:1] if crowd else ()) if one.pool)
    return Finding(
        "listener-backlog",
        severity(critical=waited > thresholds.LISTENER_WAIT_SECONDS),
        "cause",
        "listener",
        listener.name,
        f"{count(queued, 'connection')} {wait(queued)} to be accepted on {code(listener.name)}",
        " ".join(facts(f"The oldest has waited {span(waited)}.", story(callers or stuck, "unmoved thread"))),
        [Step(crowd.why.advice if crowd else "The server accepts too slowly. Shed traffic, or add workers.")],
        [f"The accept queue holds {share(queued, listener.capacity, 'connection')}."],
        site=crowd.site if crowd else "",
        because=tuple(because),
        waits_for=crowd.key if crowd else "",
    )


def broker_finding(trend: Trend[BrokerQueueSnapshot]) -> Finding | None:
    queue, name = trend.now, code(trend.now.name)
    if queue.queued is None:
        if not queue.failure:
            return None
        story = f"Tasks may be piling up there, and none may be reaching the workers: {code(queue.failure)}."
        steps = [Step("Check that the broker runs, and the network between here and there.")]
        return Finding(
            "broker-unread", "blind", "risk", "broker", queue.name, f"Queue {name} cannot be read", story, steps
        )
    waited, before = trend.age(queue.oldest_queued_at or queue.backlogged_since), trend.recent.before.queued
    growth = 0 if before is None else queue.queued - before
    if waited <= thresholds.BROKER_WAIT_SECONDS and not (growth > 0 and waited > thresholds.EXECUTOR_BACKLOG_SECONDS):
        return None
    headline = f"{count(queue.queued, 'task')} {wait(queue.queued)} in the broker's queue {name}"
    told = f"the oldest has waited {'at least ' * queue.age_is_lower_bound}{span(waited)}"
    told = told if queue.oldest_queued_at else f"it has not been empty for {span(waited)}"
    return Finding(
        "broker-backlog",
        "warning",
        "cause",
        "broker",
        queue.name,
        headline,
        " ".join(
            facts(
                sentence(told),
                growth and f"It has changed by {growth:+,} in {span(trend.recent.seconds)}.",
            )
        ),
        [Step("Throttle what sends these tasks, or add workers. Check that a worker takes from this queue.")],
        because=(("executor", queue.executor),),
        harm=f"{headline}, and {told}",
    )
