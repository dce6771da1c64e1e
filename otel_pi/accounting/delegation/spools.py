"""The rule of `reconcile` for spooled children, which no report names.

Such a child knows instead which of its parent's tool calls were running when it started.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from otel_pi.accounting.facts import Call, Report, identity
from otel_pi.accounting.spend import Spend


class Spool(NamedTuple):
    started: int
    tool_calls: tuple[str, ...]
    # Its replies and all that its own tools delegated, since reports may include that.
    spend: Spend

    def was_started_by(self, told: Call | Report) -> bool:
        """Whether the fact comes from the result of one of those calls, by that result's key."""
        return any(identity(told.at - told.lead, call) == told.via for call in self.tool_calls)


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
    calls: Sequence[Call], reports: Iterable[Report], spools: Sequence[Spool]
) -> list[Call]:
    """What is left of the reports' excess over child files, once the spools count too."""
    launches: dict[int, Report] = {}
    for report in sorted(reports, key=lambda report: report.at):
        launches.setdefault(report.via, report)
    left = {call.key: call for call in calls}
    # The surest first: a child that can have come from one tool call only.
    for spool in sorted(spools, key=lambda s: (len(s.tool_calls) or float("inf"), s.started)):
        own = {via for via, launch in launches.items() if spool.was_started_by(launch)}
        matches = [
            call
            for call in left.values()
            if (call.via in own if own else _was_queued(spool, call, launches.get(call.via)))
        ]
        covered = spool.spend
        for call in sorted(matches, key=lambda call: bool(call.spend.beyond(spool.spend))):
            if rest := call.spend.beyond(covered):
                left[call.key] = call.with_spend(rest)
            else:
                del left[call.key]
            covered = covered.beyond(call.spend)
    return list(left.values())


def _was_queued(spool: Spool, call: Call, launch: Report | None) -> bool:
    """Background work may start after its tool has returned, but not after it is reported."""
    return launch is not None and launch.at <= spool.started <= call.at
