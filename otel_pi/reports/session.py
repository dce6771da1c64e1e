"""The session report: what each run used and did, and what was unusual about it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_pi import clock
from otel_pi.accounting.anomalies import RULES
from otel_pi.accounting.facts import ASSISTANT, BRANCH_SUMMARY, COMPACTION, DELEGATED_KINDS, Call
from otel_pi.accounting.prices import CardLookup, price
from otel_pi.accounting.spend import total
from otel_pi.accounting.steps import CallStep, FailedCompactionStep, RunStep, Step, ToolStep
from otel_pi.accounting.timeline import replay
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.reread import detailed_facts
from otel_pi.ledger import rates, segments, sessions
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.reports.about import about
from otel_pi.reports.usage import Json, usd
from otel_pi.reports.waterfall import waterfall
from otel_pi.telemetry.ids import trace_id

SUBAGENTS = "subagents"
PARTS = ("replies", "compactions", "summaries", SUBAGENTS, "other")
_PART_OF_KIND = {ASSISTANT: "replies", COMPACTION: "compactions", BRANCH_SUMMARY: "summaries"}
_PART_OF_KIND |= dict.fromkeys(DELEGATED_KINDS, SUBAGENTS)


class Child(NamedTuple):
    """A subagent with a file of its own, and all the calls made by it and below it."""

    session: Session
    calls: list[Call]


class Work(NamedTuple):
    steps: list[Step]
    children: list[Child]


def session_report(ingest: Ingest, session: Session) -> Json:
    ledger, limits = ingest.ledger, ingest.settings.anomalies
    with ledger.reading():
        card_for = rates.lookup(ledger)
        steps = replay(detailed_facts(ledger, session), card_for, ingest.prices.window, limits)
        children = list(_children(ledger, session))
        runs = [step for step in steps if isinstance(step, RunStep)]
        work = _by_run(runs, steps, children)
        described: list[Json] = [
            _run(index, run, work[index], card_for)
            | {"waterfall": waterfall(*work[index], card_for, limits.major_contributor_tokens)}
            for index, run in enumerate(runs)
        ]
        between = _usage(work[None], card_for) if None in work else None
        totals = _usage(Work(steps, children), card_for)
    anomalies = [found for index in work for found in _anomalies(index, work[index].steps)]
    for anomaly in anomalies:
        if anomaly["rule"] == "prompt_size" and anomaly["run"] is not None:
            peak = described[anomaly["run"]]["peak_window_share"]
            anomaly["high_risk"] = peak is not None and peak >= limits.prompt_high_risk_share
    return {
        "session": about(session),
        "totals": totals,
        "runs": described,
        "between_runs": between,
        "anomalies": anomalies,
    }


def _children(ledger: Ledger, parent: Session) -> Iterator[Child]:
    for child in reversed(sessions.in_tree(ledger, parent.root)):
        if child.parent == parent.number:
            family = sessions.with_descendants(ledger, [child.number])
            facts = (fact for number in family for fact in segments.owned_facts(ledger, number))
            yield Child(child, [f for f in facts if isinstance(f, Call) and not f.phantom])


def _by_run(
    runs: Sequence[RunStep], steps: Sequence[Step], children: Sequence[Child]
) -> dict[int | None, Work]:
    """By the run's index, or None for what belongs to no run."""
    work: dict[int | None, Work] = defaultdict(lambda: Work([], []))
    index_of_trace = {run.trace.key: index for index, run in enumerate(runs)}
    for step in steps:
        work[index_of_trace.get(step.trace.key)].steps.append(step)
    trace_of_tool = {step.id: step.trace.key for step in steps if isinstance(step, ToolStep)}
    starts = sorted((run.start, index) for index, run in enumerate(runs))
    for child in children:
        # The run that was going on when it began, unless that was before any or it is unknown.
        earlier = bisect_right(starts, (child.session.started, len(runs)))
        by_time = starts[earlier - 1][1] if earlier else None
        by_tool = index_of_trace.get(trace_of_tool.get(child.session.via, 0))
        work[by_time if by_tool is None else by_tool].children.append(child)
    return work


def _run(index: int, run: RunStep, work: Work, card_for: CardLookup) -> Json:
    replies = [s for s in work.steps if isinstance(s, CallStep) and s.call.kind == ASSISTANT]
    tools = [step.tool for step in work.steps if isinstance(step, ToolStep)]
    window_shares = (step.call.spend.prompt / step.window for step in replies if step.window)
    return {
        "index": index,
        "trace_id": f"{trace_id(run.trace.key):032x}",
        "start": clock.iso(run.start),
        "end": clock.iso(run.end),
        "seconds": (run.end - run.start) / clock.SECOND,
        "outcome": run.outcome,
        "error": run.error or None,
        "models": list(dict.fromkeys(step.call.model for step in replies)),
        "retries": sum(step.is_retry for step in replies),
        "tool_calls": len(tools),
        "tool_errors": sum(tool.failed for tool in tools),
        "peak_prompt_tokens": max((step.call.spend.prompt for step in replies), default=0),
        "peak_window_share": max(window_shares, default=None),
    } | _usage(work, card_for)


def _usage(work: Work, card_for: CardLookup) -> Json:
    parts: dict[str, list[Call]] = {part: [] for part in PARTS}
    for step in work.steps:
        if isinstance(step, CallStep):
            parts[_PART_OF_KIND.get(step.call.kind, "other")].append(step.call)
    parts[SUBAGENTS] += (call for child in work.children for call in child.calls)
    usage = _figures([call for calls in parts.values() for call in calls], card_for)
    # A compaction that failed may have been billed, and leaves no usage behind.
    failed = sum(isinstance(step, FailedCompactionStep) for step in work.steps)
    return usage | {
        "requests": len(parts["replies"]),
        "failed_compactions": failed,
        "lower_bound": usage["lower_bound"] or failed > 0,
        "parts": {part: _figures(calls, card_for) for part, calls in parts.items() if calls},
    }


def _figures(calls: Sequence[Call], card_for: CardLookup) -> Json:
    spend = total(call.spend for call in calls)
    prices = [price(call, card_for) for call in calls]
    unpriced = sum(pricing == "unpriced" for pricing, _ in prices)
    missing = sum(call.incomplete and not call.all_zero for call in calls)
    valid = sum(bool(call.spend) and not call.incomplete for call in calls)
    incomplete, tokens = sum(call.incomplete for call in calls), spend.by_type()
    return {
        "calls": len(calls),
        "tokens": tokens,
        "prompt_tokens": spend.prompt,
        "prompt_shares": {
            kind: tokens[kind] / spend.prompt if spend.prompt else None
            for kind in ("cache_read", "cache_write", "input")
        },
        # Some providers write 0 when they report nothing.
        "reasoning_tokens": sum(min(call.reasoning or 0, call.output) for call in calls) or None,
        "uncached_tokens": spend.input + spend.output,
        "total_tokens": spend.tokens,
        "cost_usd": usd(sum(cost for _, cost in prices)),
        "estimated_usd": usd(sum(cost for pricing, cost in prices if pricing == "estimated")),
        "unpriced_calls": unpriced,
        "incomplete_calls": incomplete,
        "coverage": {"valid": valid, "zero": len(calls) - valid - missing, "missing": missing},
        "lower_bound": unpriced + incomplete > 0,
    }


def _anomalies(run: int | None, steps: Sequence[Step]) -> Iterator[Json]:
    rules = {rule.name: rule for rule in RULES}
    for step in steps:
        for anomaly in step.anomalies:
            rule = rules[anomaly.rule]
            yield {
                "rule": rule.name,
                "value": anomaly.value,
                "run": run,
                "at": clock.iso(step.end),
                "alerts": rule.alerts,
                "finding": rule.finding.format(anomaly.value),
            }
