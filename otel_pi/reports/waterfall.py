"""A run's model and tool calls, laid out in time."""

from collections.abc import Iterable, Sequence

from otel_pi import clock
from otel_pi.accounting.facts import ASSISTANT, COMPACTION, SUBAGENT, TOOL, Call
from otel_pi.accounting.failures import ABORTED, OTHER
from otel_pi.accounting.prices import CardLookup, price
from otel_pi.accounting.steps import CallStep, FailedCompactionStep, RunStep, Step, ToolStep
from otel_pi.ledger.sessions import Session
from otel_pi.reports.usage import Json, usd


def waterfall(
    steps: Sequence[Step],
    children: Iterable[tuple[Session, list[Call]]],
    card_for: CardLookup,
    major_tokens: int,
) -> list[Json]:
    """In order of their start, which each row gives in seconds from the run's."""
    origin = next(step.start for step in steps if isinstance(step, RunStep))

    def timed(start: int, end: int, estimated: bool) -> Json:
        return {
            "offset_seconds": (start - origin) / clock.SECOND,
            "seconds": max(end - start, 0) / clock.SECOND,
            "estimated_time": estimated,
        }

    rows = [
        row
        | timed(step.start, step.end, step.estimated)
        | {"anomalies": [anomaly.rule for anomaly in step.anomalies]}
        for step in steps
        if (row := _describe(step, card_for, major_tokens))
    ]
    for child, calls in children:
        row = {"kind": SUBAGENT, "name": child.subagent, "error": None, "session": child.id}
        times = timed(child.started, child.active_at, estimated=False)
        rows.append(row | _paid(calls, card_for) | times | {"anomalies": []})
    return sorted(rows, key=lambda row: row["offset_seconds"])


def _describe(step: Step, card_for: CardLookup, major_tokens: int) -> Json | None:
    if isinstance(step, ToolStep):
        tool = step.tool
        tokens = tool.intake.tokens if tool.intake else None
        return {
            "kind": TOOL,
            "name": tool.name,
            "error": "failed" if tool.failed else None,
            "result_tokens": tokens,
            "major_contributor": (tokens or 0) >= major_tokens,
        }
    if isinstance(step, FailedCompactionStep):
        error = ABORTED if step.aborted else "failed"
        return {"kind": COMPACTION, "name": step.reason, "error": error}
    if not isinstance(step, CallStep):
        return None
    call, observed = step.call, step.call.observed
    first_token = observed.first_token if observed else None
    return {
        "kind": {ASSISTANT: "model", TOOL: "tool_usage"}.get(call.kind, call.kind),
        "name": step.reason or call.subagent or call.tool or call.model,
        "error": "failed" if call.error == OTHER else call.error or None,
        "http_statuses": list(call.statuses),
        "first_token_seconds": None if first_token is None else first_token / clock.SECOND,
    } | _paid([call], card_for)


def _paid(calls: Sequence[Call], card_for: CardLookup) -> Json:
    prices = [price(call, card_for) for call in calls]
    is_unknown = any(c.incomplete for c in calls) or any(p == "unpriced" for p, _ in prices)
    return {
        "prompt_tokens": sum(call.spend.prompt for call in calls),
        "output_tokens": sum(call.output for call in calls),
        "cost_usd": usd(sum(cost for _, cost in prices)),
        "estimated_usd": usd(sum(cost for pricing, cost in prices if pricing == "estimated")),
        "lower_bound": is_unknown,
    }
