"""The usage report: totals, and rows by period, project, model, tool or session."""

from collections.abc import Sequence
from typing import Any

from otel_pi import clock
from otel_pi.ledger import files, sessions
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.totals import (
    ALL_TIME,
    Activity,
    Period,
    Totals,
    activity,
    count_sessions,
    totals_by,
)
from otel_pi.reports.about import about
from otel_pi.reports.family import Family
from otel_pi.text import UNKNOWN

Json = dict[str, Any]

CALENDAR = ("day", "week", "month")


def usd(amount: float) -> float:
    """Far finer than any price, but without the noise of summing floats."""
    return round(amount, 9)


def figures(totals: Totals) -> Json:
    return {
        "cost_usd": usd(totals.cost),
        "estimated_usd": usd(totals.estimated),
        "subscription_usd": usd(totals.subscription),
        "delegated_usd": usd(totals.delegated),
        "tokens": totals.spend.by_type(),
        "reasoning_tokens": totals.reasoning,
        "turns": totals.turns,
        "compactions": totals.compactions,
        "unpriced_calls": totals.unpriced_calls,
        "incomplete_calls": totals.incomplete_calls,
        "lower_bound": totals.lower_bound,
    }


def usage_report(
    ledger: Ledger, by: str, period: Period, subscriptions: Sequence[str], tree: bool = False
) -> Json:
    with ledger.reading():
        grouped = totals_by(ledger, ["root" if by == "session" else by], period, subscriptions)
        groups = {key: totals for (key,), totals in grouped.items()}
        used = activity(ledger, period)
        if by == "session":
            rows = _session_rows(ledger, groups, period, subscriptions, tree)
        elif by == "tool":
            rows = _tool_rows(groups, used)
        else:
            rows = [{"id": key or UNKNOWN} | figures(totals) for key, totals in groups.items()]
        if by in CALENDAR:
            rows.sort(key=lambda row: row["id"])
        else:
            rank = "calls" if by == "tool" else "cost_usd"
            rows.sort(key=lambda row: (-row[rank], row["id"]))
        skipped = files.skipped_between(ledger, *period)
        totals: Json = figures(sum(groups.values(), Totals())) | {
            "prompts": used.prompts,
            "tool_calls": used.tool_calls,
            "tool_errors": used.tool_errors,
            "sessions": count_sessions(ledger, period),
            "skipped_lines": sum(skipped.values()),
        }
    # A line that was lost whole may have been a paid call.
    totals["lower_bound"] |= bool(skipped.keys() - {"invalid_field"})
    return {
        "by": by,
        "since": clock.iso(period.since) if period.since != ALL_TIME.since else None,
        "until": clock.iso(period.until) if period.until != ALL_TIME.until else None,
        "totals": totals,
        "rows": rows,
    }


def _tool_rows(groups: dict[str, Totals], used: Activity) -> list[Json]:
    """A tool's cost is the model work that it reported, not the tokens that its result took up."""
    return [
        {
            "id": tool or UNKNOWN,
            "calls": used.tool_calls.get(tool, 0),
            "errors": used.tool_errors.get(tool, 0),
        }
        | figures(groups.get(tool, Totals()) if tool else Totals())
        for tool in used.tool_calls.keys() | (groups.keys() - {""})
    ]


def _session_rows(
    ledger: Ledger,
    roots: dict[int, Totals],
    period: Period,
    subscriptions: Sequence[str],
    tree: bool,
) -> list[Json]:
    known = {session.number: session for session in sessions.latest_first(ledger)}
    if period == ALL_TIME:
        roots = {n: Totals() for n, session in known.items() if session.parent is None} | roots
    family = Family(ledger, known.values(), period, subscriptions) if tree else None
    rows = []
    for number, totals in roots.items():
        session = known.get(number) or sessions.get(ledger, number)
        row = about(session) | figures(totals)
        row |= {
            "direct_usd": usd(totals.cost - totals.delegated),
            "inclusive_usd": usd(totals.cost),
        }
        rows.append(row | {"children": _children(family, number)} if family else row)
    return rows


def _children(family: Family, root: int) -> list[Json]:
    return [
        (about(child.session) if child.session else {"id": None})
        | {"agent": child.agent, "model": child.model, "source": child.source, "depth": child.depth}
        | figures(child.totals)
        for child in family.below(root)
    ]
