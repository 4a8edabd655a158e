"""Why connections do not come back, from what their holders are doing now."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from poolwatch.diagnosis.crowds import Crowd, Crowds
from poolwatch.diagnosis.findings import Subject, facts
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.words import code, count, listed, place
from poolwatch.model.application import Checkout, ConnectionPoolSnapshot
from poolwatch.model.threads import ThreadStack

_RETURN = {
    "http": "Close each response on every path, errors included: use `with`, or read it to its end.",
    "redis": "Close each PubSub, pipeline or connection on every path: use `with`. Unsubscribing does not return it.",
}
_CYCLES = ("nested-checkout", "pool-executor-cycle")
_RESTART = "A restart frees them until they leak again."


@dataclass(frozen=True, slots=True)
class Cause:
    kind: str
    headline: str  # What follows the pool's name.
    clause: str
    steps: Sequence[str]
    evidence: Sequence[str] = ()
    needs: str = ""
    site: str = ""
    because: tuple[Subject, ...] = ()
    waits_for: str = ""
    hogs: tuple[str, ...] = ()


def commonest_site(checkouts: Sequence[Checkout]) -> str:
    return next((site for site, _ in Counter(one.site for one in checkouts if one.site).most_common(1)), "")


def taken_at(checkouts: Sequence[Checkout]) -> str:
    sites = Counter(one.site for one in checkouts if one.site).most_common()
    return f"Checked out at {listed([f'{place(site)} ({times:,})' for site, times in sites])}." if sites else ""


def operations_of(checkouts: Sequence[Checkout], crowds: Crowds) -> tuple[str, ...]:
    """Those that hold a good part of these connections, the greediest first."""
    names = (one.operation or getattr(crowds.by_key.get(one.holder), "operation", "") for one in checkouts)
    return tuple(name for name, times in Counter(names).most_common(3) if name and 4 * times >= len(checkouts))


def taken(checkouts: Sequence[Checkout], crowds: Crowds) -> str:
    """Such as "15 connections, taken at `auth.py:9` by `GET /chat`,"."""
    site, names = commonest_site(checkouts), operations_of(checkouts, crowds)
    how = " ".join(facts(site and f"at {place(site)}", names and f"by {listed(list(map(code, names)))}"))
    return f"{count(len(checkouts), 'connection')}{f', taken {how},' if how else ''}"


def from_holders(
    seen: Observation, pool: ConnectionPoolSnapshot, checkouts: Sequence[Checkout], crowds: Crowds
) -> Cause | None:
    """None if too few of the holders are known."""
    held = Counter((one.holder, one.site) for one in checkouts)
    groups: dict[str, list[Checkout]] = defaultdict(list)
    for one in checkouts:
        stack = crowds.by_key.get(one.holder)
        if one.holder_has_ended:
            groups["ended"].append(one)
        elif stack and stack.frames:
            groups["hoarded" if held[one.holder, one.site] > 2 else _doing(pool, one, stack)].append(one)
    # Where there were too many holders to read, those that were read speak for the rest.
    weight = max((one.stands_for for one in crowds.latest), default=1)
    if not groups or 2 * weight * sum(map(len, groups.values())) < len(checkouts):
        return None
    doing, these = max(groups.items(), key=lambda pair: len(pair[1]))
    if doing in ("ended", "hoarded"):
        return _leak(pool, these, crowds, has_ended=doing == "ended")
    crowd = crowds.of({one.holder: crowds.by_key[one.holder] for one in these}.values())[0]
    kind, headline, clause, steps = _explain(seen, pool, doing, crowd)
    return Cause(
        kind,
        headline,
        f"{taken(these, crowds)} {'is' if len(these) == 1 else 'are'} {clause}",
        steps,
        facts(taken_at(these)),
        site=crowd.site if doing == "using" else commonest_site(these) or crowd.site,
        because=(crowd.because,) if crowd.because and kind not in _CYCLES else (),
        waits_for=crowd.key,
        hogs=operations_of(these, crowds),
    )


def _doing(pool: ConnectionPoolSnapshot, checkout: Checkout, holder: ThreadStack) -> str:
    wait = holder.wait
    if wait.kind == "pool" and wait.name == pool.name:
        return "asking again"
    address = checkout.session.address if checkout.session else pool.address
    if wait.kind == "worker":
        return "something else"
    if not address and pool.serves in ("database", ""):  # Such as SQLite, which has no socket to show.
        return "perhaps using"
    is_its_own = wait.kind == "socket" and address in ("", wait.peer)
    return "using" if is_its_own or holder.site == checkout.site else "something else"


def _leak(pool: ConnectionPoolSnapshot, leaked: Sequence[Checkout], crowds: Crowds, *, has_ended: bool) -> Cause:
    proof = "the work that took them has ended" if has_ended else "their holders went on to take more"
    return Cause(
        "connection-leak",
        "has leaked its connections",
        f"{taken(leaked, crowds)} never came back, and {proof}",
        [_RETURN.get(pool.serves, "Make the code that took them close them on every path: use `with`."), _RESTART],
        facts(taken_at(leaked)),
        site=commonest_site(leaked),
    )


def _explain(
    seen: Observation, pool: ConnectionPoolSnapshot, doing: str, crowd: Crowd
) -> tuple[str, str, str, list[str]]:
    """The kind, the headline, what the connections are, and the steps."""
    holders = f"{'their holders' if crowd.size > 1 else 'the holder'} {crowd.doing(crowd.size > 1)}{crowd.where}"
    if doing == "asking again":
        steps = [
            "Pass on the connection that is already held, in place of taking a second. A larger pool only delays this."
        ]
        return (
            "nested-checkout",
            "is deadlocked by holders that want a second connection",
            f"held while {holders}",
            steps,
        )
    waited_for = crowd.stacks[0].wait.name
    if crowd.kind == "worker" and any(one.name == waited_for for one in seen.executors_waiting_for.get(pool.name, ())):
        return (
            "pool-executor-cycle",
            f"and executor {code(waited_for)} wait for each other",
            f"held while {holders}, so neither a connection nor a worker comes free",
            [
                "Let fewer requests in at once than the pool has connections, or give it one for each that is let in.",
                "Then take, use and return a connection within one task of the executor.",
            ],
        )
    if doing == "perhaps using":
        return "long-holds", "is taken up by slow work", f"held while {holders}", [crowd.why.advice]
    if doing == "using":
        is_database = pool.serves == "database"
        headline = f"is taken up by slow {'queries' if is_database else 'calls'}"
        steps = [crowd.why.advice, "A larger pool would only send it more work."]
        return "slow-database" if is_database else "long-holds", headline, f"in use, and {holders}", steps
    steps = ["Return the connection before that call, and take another after it.", crowd.why.advice]
    return (
        "connection-leak",
        "has connections held across something slow",
        f"idle while {holders}",
        steps[: 1 if crowd.is_idle else 2],
    )
