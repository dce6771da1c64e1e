"""A session's work, sorted into its runs."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from heapq import merge
from typing import NamedTuple

from otel_pi.accounting.facts import ASSISTANT, Call, CompactionNote, Fact, Prompt
from otel_pi.accounting.steps import CallStep, FailedCompactionStep, RunStep, Step, ToolStep
from otel_pi.accounting.timeline import replay
from otel_pi.ledger import rates, segments, sessions
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.queries.accounts import Accounts


class SavedChild(NamedTuple):
    """A subagent with a file of its own, and all that it and those below it paid for."""

    session: Session
    paid: list[Call | CompactionNote]


class Work(NamedTuple):
    # None for what belongs to no run.
    run: RunStep | None
    steps: list[Step]
    children: list[SavedChild]

    def own_paid(self) -> Iterator[Call | CompactionNote]:
        for step in self.steps:
            if isinstance(step, CallStep):
                yield step.call
            elif isinstance(step, FailedCompactionStep):
                yield step.note


def work_of(accounts: Accounts, session: Session, since: int = 0) -> tuple[list[Work], Work]:
    """Each run's, and that between runs."""
    ledger = accounts.ledger
    facts, limits = facts_in_order(ledger, session.number, since), accounts.settings.anomalies
    steps = replay(facts, rates.StoredTariff(ledger), accounts.prices.window, limits)
    return _by_run(steps, list(_children(ledger, session, since)))


def start_of_recent_runs(ledger: Ledger, session: int) -> int:
    """When the run before the last began, since some rules compare a run with that one."""
    starts, prompt = [], None
    for fact in segments.latest_first(ledger, session):
        if type(fact) is Prompt:
            prompt = fact
        elif prompt and type(fact) is Call and fact.kind == ASSISTANT:
            # A prompt that was typed before the reply ended is part of that reply's run.
            starts += [prompt.at] * (prompt.at - prompt.began_ms_ago >= fact.at)
            prompt = None
            if len(starts) == 2:
                return min(starts)
    return 0


def facts_in_order(ledger: Ledger, session: int, since: int = 0) -> Iterator[Fact]:
    """As the file has them, with what statements add put in by its time."""
    owned = list(segments.owned(ledger, session, since))
    written = (fact for segment in owned if not segment.derived for fact in segment.facts)
    derived = (fact for segment in owned if segment.derived for fact in segment.facts)
    merged = merge(written, sorted(derived, key=_time), key=_time)
    return (fact for fact in merged if fact.at >= since) if since else merged


def _time(fact: Fact) -> int:
    return fact.at


def _children(ledger: Ledger, parent: Session, since: int) -> Iterator[SavedChild]:
    for child in reversed(sessions.in_tree(ledger, parent.root)):
        if child.parent == parent.number and child.started >= since:
            family = sessions.with_descendants(ledger, [child.number])
            facts = (fact for number in family for fact in segments.owned_facts(ledger, number))
            paid = (fact for fact in facts if isinstance(fact, Call | CompactionNote))
            yield SavedChild(child, [f for f in paid if not (isinstance(f, Call) and f.phantom)])


def _by_run(steps: Sequence[Step], children: Sequence[SavedChild]) -> tuple[list[Work], Work]:
    runs = [step for step in steps if isinstance(step, RunStep)]
    by_trace, between = {run.trace.key: Work(run, [], []) for run in runs}, Work(None, [], [])
    for step in steps:
        by_trace.get(step.trace.key, between).steps.append(step)
    trace_of_tool = {step.id: step.trace.key for step in steps if isinstance(step, ToolStep)}
    by_start = sorted(runs, key=lambda run: run.start)
    for child in children:
        # The run whose tool started it, else the one that was going on when it began.
        earlier = bisect_right(by_start, child.session.started, key=lambda run: run.start)
        by_time = by_trace[by_start[earlier - 1].trace.key] if earlier else between
        trace = trace_of_tool.get(child.session.tool_result_key, 0)
        by_trace.get(trace, by_time).children.append(child)
    return list(by_trace.values()), between
