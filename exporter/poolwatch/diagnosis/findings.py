"""What the diagnosis says. In every text, names and statements stand between backticks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

# "blind" is something that cannot be seen, and so may be anything.
Severity = Literal["critical", "warning", "blind", "info"]
# A risk hurts nobody yet. An effect follows, on evidence, from a cause that was found.
Role = Literal["cause", "effect", "risk"]
Link = Literal[
    "process", "database", "event_loop", "connection_pool", "executor", "operation", "listener", "broker", "poolwatch"
]
Subject = tuple[str, str]  # A link, and the name of something in it.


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
    alternatives: bool = False  # Whether to choose one of the steps, rather than take each in turn.
    site: str = ""  # The application's line that is most to blame, as "path:line".

    # For joining findings, and shown nowhere.
    because: tuple[Subject, ...] = ()  # What it follows from, if that is in trouble; the surest first.
    waits_for: str = ""  # The same in findings whose stuck work waits for the same thing.
    began_with: str = ""  # The headline of the cause whose symptom it is, or was.
    hogs: tuple[str, ...] = ()  # Operations that bring it about.
    harm: str = ""  # What callers feel of it, as a clause with which its cause's story can begin.

    @property
    def is_trouble(self) -> bool:
        return self.role != "risk" and self.severity in ("critical", "warning")


_SEVERITIES, _ROLES = get_args(Severity), get_args(Role)
# Each can bring about those after it. Two kinds stand apart from their link, since they keep themselves going.
_DEPTHS = ("process", "deadlock", "database", "event_loop", "retry-loop", *get_args(Link)[3:])


def depth(finding: Finding) -> int:
    return _DEPTHS.index(finding.kind if finding.kind in _DEPTHS else finding.link)


def most_causal_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda one: (_ROLES.index(one.role), _SEVERITIES.index(one.severity), depth(one)))


def verdict(findings: Iterable[Finding]) -> str:
    """The worst severity, or "ok" when everything that is watched can be seen and nothing is wrong with it."""
    return min((one.severity for one in findings if one.severity != "info"), key=_SEVERITIES.index, default="ok")


def severity(*, critical: object) -> Severity:
    return "critical" if critical else "warning"


def facts(*lines: object) -> tuple[str, ...]:
    """Keeps the lines that are text, so that each can be written as `condition and line`."""
    return tuple(line for line in lines if isinstance(line, str) and line)
