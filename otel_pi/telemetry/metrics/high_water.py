"""Raise counters to a figure that was worked out anew, and never lower one.

A model's estimates were counted as $5 in project A. Now they come to $2 in A and $4 in B. Raising
each series by itself would add B's $4 and show $9. The model's own total has risen by only $1, so
B gets that.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping

from otel_pi.accounting.spend import DOLLAR_PLACES
from otel_pi.ledger.series import Labels
from otel_pi.telemetry.metrics.labels import OTHER


def rises(
    current: Mapping[Labels, float],
    counted: Mapping[Labels, float],
    group_of: Callable[[Labels], Labels],
    only: Mapping[Labels, float] | None = None,
) -> dict[Labels, float]:
    """What to add to each series, so that no group's sum exceeds the larger of its two figures.

    `only` names the series that may rise, each with the most that it may.
    """
    short: dict[Labels, float] = defaultdict(float)
    for labels, value in current.items():
        short[group_of(labels)] += value
    for labels, value in counted.items():
        short[group_of(labels)] -= value
    _credit_folded(short)
    found = {}
    gaps = only or {labels: value - counted.get(labels, 0) for labels, value in current.items()}
    for labels, wanted in gaps.items():
        gap = min(wanted, short[group_of(labels)])
        rise = max(round(gap, DOLLAR_PLACES), 0)
        short[group_of(labels)] -= rise
        if rise or labels not in counted:
            found[labels] = rise
    return found


def _credit_folded(short: dict[Labels, float]) -> None:
    """A value that gets a slot once the limit is raised has its past counted under `_other`."""
    folded_groups = [group for group in short if OTHER in group]
    for group in list(short):
        for folded in folded_groups:
            holds_it = all(other in (own, OTHER) for own, other in zip(group, folded, strict=True))
            if holds_it and (credit := min(short[group], -short[folded])) > 0:
                short[group] -= credit
                short[folded] += credit
