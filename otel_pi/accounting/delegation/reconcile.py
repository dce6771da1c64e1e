"""The one rule for reports and files: a group cost the larger of the two.

Files are counted in full as they are read, so what is left to add is the reports' excess.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from otel_pi.accounting.facts import SUBAGENT, Call, Report
from otel_pi.accounting.spend import NOTHING, Spend, total


class Child(NamedTuple):
    """A child session, as its parent's reports see it."""

    source: str
    group: str
    successful_replies: Spend
    failed_replies: Spend
    # What it delegated in turn through the same source, at any depth.
    below: Callable[[], Spend]

    @property
    def replies(self) -> Spend:
        return self.successful_replies + self.failed_replies


def reconcile(
    groups: Mapping[str, Sequence[Report]], children: Sequence[Child], since: int = 0
) -> list[Call]:
    """The calls that one session's reports add to its children's files.

    What was spent before `since` has been forgotten on both sides.
    """
    members: dict[str, list[Child]] = defaultdict(list)
    for child in children:
        members[child.group].append(child)
    calls: list[Call] = []
    # A pool repeats the other groups of its source, so it has to come after them.
    for group, reports in sorted(groups.items(), key=lambda item: item[1][0].covers == "source"):
        source, covers = reports[0].source, reports[0].covers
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
        ordered = sorted(reports, key=lambda report: (report.at, report.key))
        calls += _excess(ordered, covered, since)
        if not members[group]:
            calls += (call for call in _unmeasured(ordered) if call.at >= since)
    return calls


def _excess(reports: Iterable[Report], covered: Spend, since: int) -> Iterator[Call]:
    """Each rise in a run's total keeps its own time. The files account for the earliest rises."""
    highest: dict[str, Spend] = {}
    first: dict[str, Report] = {}
    for report in reports:
        launch = first.setdefault(report.run, report)
        before = highest.get(report.run, NOTHING)
        rise = report.spend.beyond(before)
        highest[report.run] = before + rise
        if report.at < since:
            continue
        if rest := rise.beyond(covered):
            call = _call(report, launch)
            call.cost = 0.0 if highest[report.run].cost else None
            yield call.with_spend(rest)
        covered = covered.beyond(rise)


def _unmeasured(reports: Sequence[Report]) -> Iterator[Call]:
    """A group with neither a figure nor a file cost an unknown amount, not nothing."""
    if not any(report.measured for report in reports):
        call = _call(reports[0], reports[0])
        call.incomplete = True
        yield call


def _call(report: Report, launch: Report) -> Call:
    named = report if report.model else launch
    return Call(
        report.key,
        report.at,
        0,
        named.provider,
        named.model,
        duration=report.duration,
        kind=SUBAGENT,
        tool=launch.tool or report.tool,
        via=launch.via or report.via,
        subagent=report.subagent or launch.subagent,
        source=report.source,
        derived=True,
    )
