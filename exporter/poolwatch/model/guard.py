"""What guard has done on one target."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Reason = Literal["blocking_ddl", "long_select"]
# "reported" is what would have been cancelled with --kill. "spared" would have cost more than its statement.
Outcome = Literal["cancelled", "reported", "spared", "rate_limited", "failed"]


@dataclass(frozen=True, slots=True)
class GuardSnapshot:
    target: str
    watching: bool
    can_cancel: bool | None  # None without --kill, or before the server has been asked.
    actions: Mapping[tuple[Reason, Outcome], int]
