"""Metrics of `poolwatch guard`."""

from itertools import product
from typing import get_args

from poolwatch.metrics.metric import Metric, Subject
from poolwatch.model.guard import GuardSnapshot, Outcome, Reason

# Every series starts at 0, so that increase() sees the first action.
_NO_ACTIONS = dict.fromkeys(product(get_args(Reason), get_args(Outcome)), 0)

GUARD: Subject[GuardSnapshot] = Subject(
    title="Guard",
    prefix="poolwatch_guard_",
    label="target",
    label_value=lambda guard: guard.target,
    is_live=lambda guard: True,
    metrics=(
        Metric(
            "actions_total",
            "counter",
            "Statements found to be blocking_ddl or long_select: cancelled, reported, spared, rate_limited or failed.",
            lambda guard: {**_NO_ACTIONS, **guard.actions},
            ("reason", "outcome"),
        ),
        Metric(
            "watching",
            "gauge",
            "1 if guard's last look reached the server, and could see other accounts' sessions.",
            lambda guard: guard.watching,
        ),
        Metric(
            "can_cancel",
            "gauge",
            "With --kill, 1 if the account may cancel other accounts' statements.",
            lambda guard: guard.can_cancel,
        ),
    ),
)
