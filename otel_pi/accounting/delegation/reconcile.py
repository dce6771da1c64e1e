"""The one rule for statements and files: a group cost the larger of the two.

Files are counted in full as they are read, so what is left to add is the statements' excess.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from otel_pi.accounting.delegation.sources import unrecorded
from otel_pi.accounting.facts import SUBAGENT, Call, Statement
from otel_pi.accounting.spend import NOTHING, Spend, total


class ChildSpend(NamedTuple):
    """A child session, as its parent's statements see it."""

    source: str
    group: str
    successful_replies: Spend
    failed_replies: Spend
    # What it delegated in turn through the same source, at any depth.
    below: Callable[[], Spend]

    @property
    def replies(self) -> Spend:
        return self.successful_replies + self.failed_replies


def is_pooled(statement: Statement) -> bool:
    """Whether what it adds depends on children outside its group."""
    return statement.covers in ("children", "source") or statement.source == unrecorded.NAME


def reconcile(
    groups: Mapping[str, Sequence[Statement]], children: Sequence[ChildSpend], since: int = 0
) -> list[Call]:
    """The calls that one session's statements add to its children's files.

    What was spent before `since` has been forgotten on both sides.
    """
    members: dict[str, list[ChildSpend]] = defaultdict(list)
    for child in children:
        members[child.group].append(child)
    calls: list[Call] = []
    # A pool repeats the other groups of its source, so it has to come after them.
    for group, statements in sorted(groups.items(), key=lambda item: item[1][0].covers == "source"):
        source, covers = statements[0].source, statements[0].covers
        siblings = (child for child in children if child.source == source)
        match covers:
            case "members":
                covered = total(child.replies for child in members[group])
            case "descendants":
                covered = total(child.replies + child.below() for child in members[group])
            case "children":
                covered = total(child.successful_replies for child in siblings)
            case "source":
                covered = total(child.replies + child.below() for child in siblings)
                covered += total(call.spend for call in calls if call.source == source)
        ordered = sorted(statements, key=lambda statement: (statement.at, statement.key))
        calls += _excess(ordered, covered, since)
        if not members[group]:
            calls += (call for call in _unmeasured(ordered) if call.at >= since)
    return calls


def _excess(statements: Iterable[Statement], covered: Spend, since: int) -> Iterator[Call]:
    """Each rise in a run's total keeps its own time. The files account for the earliest rises."""
    highest: dict[str, Spend] = {}
    first: dict[str, Statement] = {}
    for statement in statements:
        launch = first.setdefault(statement.run, statement)
        before = highest.get(statement.run, NOTHING)
        rise = statement.spend.beyond(before)
        highest[statement.run] = before + rise
        if statement.at < since:
            continue
        if rest := rise.beyond(covered):
            call = _call(statement, launch)
            call.cost = 0.0 if highest[statement.run].cost else None
            yield call.with_spend(rest)
        covered = covered.beyond(rise)


def _unmeasured(statements: Sequence[Statement]) -> Iterator[Call]:
    """A group with neither a figure nor a file cost an unknown amount, not nothing."""
    if not any(statement.measured for statement in statements):
        call = _call(statements[0], statements[0])
        call.incomplete = True
        yield call


def _call(statement: Statement, launch: Statement) -> Call:
    named = statement if statement.model else launch
    return Call(
        statement.key,
        statement.at,
        0,
        named.provider,
        named.model,
        duration=statement.duration,
        kind=SUBAGENT,
        tool=launch.tool or statement.tool,
        tool_result_key=launch.tool_result_key or statement.tool_result_key,
        subagent=statement.subagent or launch.subagent,
        source=statement.source,
        derived=True,
        branch=launch.branch or statement.branch,
        payer=named.payer,
        on_plan=named.on_plan,
    )
