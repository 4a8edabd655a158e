"""What the diagnosis says. In every text, names and statements stand between backticks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

# "blind" is something that cannot be seen, and so may be anything.
Severity = Literal["critical", "warning", "blind", "info"]
# A risk hurts nobody yet. An effect follows from a cause, whether or not that was found.
Role = Literal["cause", "effect", "risk"]
# The chain that a timeout travels down, from its far end.
Link = Literal["database", "connection_pool", "event_loop", "executor", "operation", "poolwatch"]


@dataclass(frozen=True)
class Step:
    text: str
    statement: str = ""  # To run on the database. Nothing here runs it.
    loses_work: bool = False


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    role: Role
    link: Link
    subject: str  # The name of the database, pool, loop or operation.
    headline: str
    story: str
    steps: Sequence[Step]
    evidence: Sequence[str] = ()
    needs: str = ""  # What it would have to see to say more.


_SEVERITIES, _ROLES, _LINKS = get_args(Severity), get_args(Role), get_args(Link)


def most_causal_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        findings,
        key=lambda one: (_ROLES.index(one.role), _SEVERITIES.index(one.severity), _LINKS.index(one.link)),
    )


def verdict(findings: Iterable[Finding]) -> str:
    """The worst severity, or "ok" when everything that is watched can be seen and nothing is wrong with it."""
    return min((one.severity for one in findings if one.severity != "info"), key=_SEVERITIES.index, default="ok")


def severity(*, critical: object) -> Severity:
    return "critical" if critical else "warning"


def facts(*lines: object) -> tuple[str, ...]:
    """Keeps the lines that are text, so that each can be written as `condition and line`."""
    return tuple(line for line in lines if isinstance(line, str) and line)
