"""The rule of `reconcile` for spooled children, which no report names.

Such a child knows instead which of its parent's tool calls were running when it started.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from otel_pi.accounting.facts import Call, Report, identity
from otel_pi.accounting.spend import Spend
from otel_pi.clock import MINUTE

# A tool that launches background work may return a moment before the child's session begins.
CLOCK_SLACK = MINUTE


class Spool(NamedTuple):
    started: int
    tool_calls: tuple[str, ...]
    # Its replies and all that its own tools delegated, since reports may include that.
    spend: Spend


class Results:
    """A session's tool results that tell of delegated work, to be found by their call's id."""

    def __init__(self, told: Iterable[Call | Report]) -> None:
        self._keys = sorted({(fact.at - fact.lead, fact.via) for fact in told if fact.via})

    def of(self, spool: Spool) -> set[int]:
        """The keys of the results of the calls that may have started a spool."""
        # A result's key hashes its time with its call's id, and it comes soon after the start.
        later = self._keys[bisect_left(self._keys, (spool.started - CLOCK_SLACK, 0)) :]
        return {
            found
            for call in spool.tool_calls
            if (found := next((key for began, key in later if identity(began, call) == key), 0))
        }


def as_report(call: Call) -> Report:
    """Work that seemed to be told only once, now that a spool turns out to hold it too."""
    return Report(
        call.key,
        call.at,
        call.lead,
        call.source,
        f"spooled:{call.key}",
        spend=call.spend,
        provider=call.provider,
        model=call.model,
        duration=call.duration,
        tool=call.tool,
        via=call.via,
        subagent=call.subagent,
        measured=bool(call.spend) or not call.incomplete,
    )


def beyond_spools(
    calls: Sequence[Call], reports: Sequence[Report], spools: Sequence[Spool]
) -> list[Call]:
    """What is left of the reports' excess over child files, once the spools count too."""
    results, left = Results(reports), {call.key: call for call in calls}
    launched = {report.via: report.at for report in sorted(reports, key=lambda r: -r.at)}
    # The surest first: a child that can have come from one tool call only.
    for spool in sorted(spools, key=lambda s: (len(s.tool_calls) or float("inf"), s.started)):
        if own := results.of(spool):
            matches = [call for call in left.values() if call.via in own]
        else:
            # Background work may start after its tool has returned, but not after its report.
            matches = [
                call
                for call in left.values()
                if launched.get(call.via, call.at) <= spool.started <= call.at
            ]
        covered = spool.spend
        for call in sorted(matches, key=lambda call: bool(call.spend.beyond(spool.spend))):
            if rest := call.spend.beyond(covered):
                left[call.key] = call.with_spend(rest)
            else:
                del left[call.key]
            covered = covered.beyond(call.spend)
    return list(left.values())
