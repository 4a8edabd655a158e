"""What one wait means, given everything else that is watched, and the advice that fits it."""

from dataclasses import dataclass
from ipaddress import ip_address

from poolwatch.diagnosis.findings import Subject
from poolwatch.diagnosis.observation import Observation
from poolwatch.diagnosis.words import code
from poolwatch.model.database import DatabaseSnapshot
from poolwatch.model.listeners import ListenerSnapshot
from poolwatch.model.threads import ThreadStack, Wait

_WAIT, _BE = ("waits", "wait"), ("is", "are")


@dataclass(frozen=True, slots=True)
class Explanation:
    verb: tuple[str, str]  # For one, and for many.
    object: str
    advice: str
    subject: Subject | None = None  # What it waits for, where that may have a finding of its own.


_PLAIN = {
    "future": Explanation(
        _WAIT,
        "for the result of other work",
        "Find that work in the thread dump. If it needs this worker, it never ends.",
    ),
    "lock": Explanation(
        _WAIT,
        "for a lock or a semaphore",
        "Find its holder, and keep slow calls and other locks out of its hold. If it has none, one that failed or was "
        "killed never released it.",
    ),
    "room": Explanation(
        _WAIT, "for room in a full queue", "Find its consumer. If it has died, the log has its exception."
    ),
    "gil": Explanation(("holds", "hold"), "the GIL", "End that call first.", ("process", "")),
    "stopped": Explanation(_BE, "stopped", "Resume the process first.", ("process", "")),
    "event": Explanation(
        _WAIT,
        "for an event",
        "Find what should bring that about, and why it has not. It may have died, or be queued behind this.",
    ),
    "child": Explanation(
        _WAIT,
        "for a child process",
        "End the child if it hangs. Give the call a timeout, and read the child's output while it runs.",
    ),
    "file": Explanation(
        _WAIT, "for a file, a pipe or a file lock", "Check the disk, and whoever reads the pipe or holds the file."
    ),
    "sleep": Explanation(
        ("sleeps", "sleep"), "", "If that is a retry or a poll, bound it, and find why what it waits for does not come."
    ),
    "busy": Explanation(
        _WAIT,
        "inside a C library, as SQLite does while its file is locked",
        "Find what holds that lock, in this program or in another that has the file open.",
    ),
    "import": Explanation(
        _BE, "importing a module", "It is starting, and this will pass. To spare callers, import before serving."
    ),
    "computation": Explanation(
        _BE,
        "computing",
        "Bound that work or its input, or move it to a process of its own. More threads will not help.",
    ),
    "idle": Explanation(
        _WAIT,
        "for a queue or a message",
        "A consumer that never returns keeps its worker. Give it a thread of its own.",
    ),
}
_UNKNOWN = Explanation(_BE, "in a call that has not returned", "Find out from that line what the call waits for.")


def explain(seen: Observation, stack: ThreadStack) -> Explanation:
    wait = stack.wait
    if wait.kind == "pool":
        advice = f"Free pool {code(wait.name)} first."
        return Explanation(_WAIT, f"for a connection of pool {code(wait.name)}", advice, ("connection_pool", wait.name))
    if wait.kind == "worker":
        advice = f"Free executor {code(wait.name)} first."
        return Explanation(_WAIT, f"for a worker of {code(wait.name)}", advice, ("executor", wait.name))
    if wait.kind == "slot":
        advice = "Find what takes from that pool and does not give back, such as a response that is never closed."
        return Explanation(_WAIT, f"for something from a pool or a queue inside {code(wait.name)}", advice)
    if wait.kind == "sleep" and wait.name:
        advice = "The library waits and tries again, as for a lock that another has. Find what it is refused."
        return Explanation(("sleeps", "sleep"), f"inside {code(wait.name)}", advice)
    if wait.kind != "socket":
        return _PLAIN.get(wait.kind, _UNKNOWN)
    if db := seen.servers.get(wait.peer):
        return _on_database(seen, db, stack)
    peer = _peer_name(wait)
    # Sockets on ports that the system chose share one name, and may be those of different servers.
    if (listener := own_listener(seen, wait)) and len(listener.ports) <= 1 and listener.executor == stack.pool != "":
        advice = "It calls its own server, which has no worker left to answer. Call the code itself, not its URL."
        return Explanation(_WAIT, f"for this very server, {peer}", advice)
    if any(pool.now.address == wait.peer for pool in seen.connection_pools if wait.peer):
        advice = "Watch it with `--db` (a PgBouncer as `pgbouncer://`), to see whether the query is slow or blocked."
        return Explanation(_WAIT, f"for a query on the database at {peer}", advice)
    advice = f"Restore {peer}, or stop calling it. Then see that the call has a timeout short enough to matter."
    return Explanation(_WAIT, f"for {peer}{', where this program itself listens' if listener else ''}", advice)


def _peer_name(wait: Wait) -> str:
    if wait.name and wait.peer and not wait.peer.startswith("/"):
        return code(f"{wait.name}:{wait.peer.rpartition(':')[2]}")
    return code(wait.name or wait.peer) if wait.name or wait.peer else "a network peer"


def own_listener(seen: Observation, wait: Wait) -> ListenerSnapshot | None:
    host, _, port = wait.peer.rpartition(":")
    is_tcp = bool(host) and port.isdigit()
    for listener in (one.now for one in seen.listeners if wait.peer):
        if listener.name in (wait.peer, f"unix:{wait.peer}"):
            return listener
        if is_tcp and int(port) in listener.ports and ip_address(host).is_loopback:
            return listener
    return None


def _on_database(seen: Observation, db: DatabaseSnapshot, stack: ThreadStack) -> Explanation:
    target, subject = code(db.target), ("database", db.target)
    session = seen.session_of(db, stack)
    if session and session.state == "waiting":
        return Explanation(
            _WAIT, f"for a lock on {target}", "Release the lock. `poolwatch blockers` names it.", subject
        )
    query = f", {code(session.statement)}" if session and session.state == "active" and session.statement else ""
    advice = "Stop or throttle whatever sends these queries, then look at their plan."
    return Explanation(_WAIT, f"for a query on {target}{query}", advice, subject)
