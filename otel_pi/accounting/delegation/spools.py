"""The rule of `reconcile` for spooled children, which no statement names.

Such a child knows instead which of its parent's tool calls were running when it started.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from otel_pi.accounting.facts import Call, Statement, identity
from otel_pi.accounting.spend import Spend
from otel_pi.clock import MINUTE

# A tool that launches background work may return a moment before the child's session begins.
CLOCK_SLACK = MINUTE


class SpooledChild(NamedTuple):
    started: int
    tool_calls: tuple[str, ...]
    # Its replies and all that its own tools delegated, since statements may include that.
    spend: Spend


class Results:
    """A session's tool results that tell of delegated work, to be found by their call's id."""

    def __init__(self, told: Iterable[Call | Statement]) -> None:
        self._keys = sorted(
            {
                (fact.at - fact.began_ms_ago, fact.tool_result_key)
                for fact in told
                if fact.tool_result_key
            }
        )

    def of(self, spool: SpooledChild) -> set[int]:
        """The keys of the results of the calls that may have started a spool."""
        # A result's key hashes its time with its call's id, and it comes soon after the start.
        first = bisect_left(self._keys, (spool.started - CLOCK_SLACK, 0))
        return {found for call in spool.tool_calls if (found := self._of_call(call, first))}

    def _of_call(self, call: str, first: int) -> int:
        later = map(self._keys.__getitem__, range(first, len(self._keys)))
        return next((key for began, key in later if identity(began, call) == key), 0)


def repeated_by(spools: Iterable[SpooledChild], calls: Sequence[Call]) -> list[Call]:
    """Those of a session's delegated calls whose tool was running when a spool began."""
    results = set[int]().union(*map(Results(calls).of, spools))
    return [call for call in calls if call.tool_result_key in results]


def as_statement(call: Call) -> Statement:
    """Work that seemed to be told only once, now that a spool turns out to hold it too."""
    return Statement(
        call.key,
        call.at,
        call.began_ms_ago,
        call.source,
        f"spooled:{call.key}",
        spend=call.spend,
        provider=call.provider,
        model=call.model,
        duration=call.duration,
        tool=call.tool,
        tool_result_key=call.tool_result_key,
        subagent=call.subagent,
        branch=call.branch,
        payer=call.payer,
        on_plan=call.on_plan,
        measured=bool(call.spend) or not call.incomplete,
    )


def reach_back(
    moment: int, groups: Collection[Sequence[Statement]], spools: Iterable[SpooledChild]
) -> int:
    """When the earliest of the groups and spools began that are tied to one from the moment on.

    Where that is the moment itself, `beyond_spools` can take what follows it without the rest.
    """
    spans = []
    by_result: dict[int, list[int]] = defaultdict(list)
    for group in groups:
        in_order = sorted(group, key=lambda statement: (statement.at, statement.key))
        launches = {statement.run: statement for statement in reversed(in_order)}
        # A run that no tool launched may be that of any earlier spool.
        has_tools = all(launch.tool_result_key for launch in launches.values())
        spans.append(times := (in_order[0].at * has_tools, in_order[-1].at))
        for statement in group:
            by_result[statement.tool_result_key] += times
    results = Results(chain.from_iterable(groups))
    for spool in spools:
        tied = [spool.started, *(at for key in results.of(spool) for at in by_result[key])]
        spans.append((min(tied), max(tied)))
    return min((first for first, last in spans if first < moment <= last), default=moment)


def beyond_spools(
    calls: Sequence[Call], statements: Sequence[Statement], spools: Sequence[SpooledChild]
) -> list[Call]:
    """What is left of the statements' excess over child files, once the spools count too."""
    results, left = Results(statements), {call.key: call for call in calls}
    by_result: dict[int, list[int]] = defaultdict(list)
    for call in calls:
        by_result[call.tool_result_key].append(call.key)
    place = {key: number for number, key in enumerate(left)}
    launched = {
        statement.tool_result_key: statement.at
        for statement in sorted(statements, key=lambda r: -r.at)
    }
    # The surest first: a child that can have come from one tool call only.
    for spool in sorted(spools, key=lambda s: (len(s.tool_calls) or float("inf"), s.started)):
        if own := results.of(spool):
            keys = sorted(
                (key for result in own for key in by_result[result]), key=place.__getitem__
            )
            matches = [left[key] for key in keys if key in left]
        else:
            # Background work may start after its tool has returned, but not after its statement.
            matches = [
                call
                for call in left.values()
                if launched.get(call.tool_result_key, call.at) <= spool.started <= call.at
            ]
        covered = spool.spend
        for call in sorted(matches, key=lambda call: bool(call.spend.beyond(spool.spend))):
            if rest := call.spend.beyond(covered):
                left[call.key] = call.with_spend(rest)
            else:
                del left[call.key]
            covered = covered.beyond(call.spend)
    return list(left.values())
