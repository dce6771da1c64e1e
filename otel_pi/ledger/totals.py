"""Sums of the owned view, over any period and by any dimension."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from otel_pi import limits
from otel_pi.accounting.facts import ASSISTANT, COMPACTION, DELEGATED_KINDS
from otel_pi.accounting.rollup import PROMPTS, roll_up
from otel_pi.accounting.spend import Spend
from otel_pi.clock import QUARTER
from otel_pi.ledger import rates, segments
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import VISIBLE


class Period(NamedTuple):
    """From `since` up to, but not including, `until`."""

    since: int = 0
    until: int = limits.LATEST_MS


ALL_TIME = Period()


class Totals(msgspec.Struct, frozen=True, gc=False):
    calls: int = 0
    turns: int = 0
    compactions: int = 0
    unpriced_calls: int = 0
    incomplete_calls: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cost: float = 0.0
    # Three parts of `cost`, which may overlap.
    estimated: float = 0.0
    subscription: float = 0.0
    delegated: float = 0.0

    @property
    def spend(self) -> Spend:
        return Spend(self.input, self.output, self.cache_read, self.cache_write, self.cost)

    @property
    def lower_bound(self) -> bool:
        return bool(self.unpriced_calls or self.incomplete_calls)

    def __add__(self, other: "Totals") -> "Totals":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Totals(*(mine + theirs for mine, theirs in pairs))


class Activity(NamedTuple):
    prompts: int
    tool_calls: dict[str, int]
    tool_errors: dict[str, int]


_LOCAL = "quarter * 900, 'unixepoch', 'localtime'"
_DELEGATED = f"(parent IS NOT NULL OR kind IN {DELEGATED_KINDS})"
_SUBSCRIBED = "r.provider IN (SELECT value FROM json_each(:subscriptions))"
DIMENSIONS = {
    "quarter": "quarter",
    "day": f"date({_LOCAL})",
    "week": f"date({_LOCAL}, '-6 days', 'weekday 1')",
    "month": f"strftime('%Y-%m', {_LOCAL})",
    "agent": "agent",
    "project": "project",
    "session": "session",
    "root": "root",
    "provider": "r.provider",
    "model": "r.model",
    "kind": "kind",
    "pricing": "pricing",
    "tool": "tool",
    "subagent": "r.subagent",
    "source": "r.source",
    "work": f"iif({_DELEGATED}, 'delegated', 'direct')",
    "billing": f"iif({_SUBSCRIBED}, 'subscription', 'metered')",
}
_SUMS = f"""
    sum(calls), sum(calls * (kind = '{ASSISTANT}')), sum(calls * (kind = '{COMPACTION}')),
    sum(calls * (pricing = 'unpriced')), sum(incomplete),
    sum(input), sum(output), sum(cache_read), sum(cache_write), sum(reasoning), total(cost),
    total(cost * (pricing = 'estimated')), total(cost * ({_SUBSCRIBED})), total(cost * {_DELEGATED})
"""


def totals_by(
    ledger: Ledger,
    by: Sequence[str],
    period: Period = ALL_TIME,
    subscriptions: Sequence[str] = (),
    root: int | None = None,
) -> dict[tuple[Any, ...], Totals]:
    """Totals for each combination of `by`, for the machine or for one root's tree."""
    columns = [DIMENSIONS[name] for name in by]
    with ledger.reading():
        rows, parameters = _rows(ledger, "spend", period)
        found = ledger.execute(
            f"SELECT {', '.join([*columns, _SUMS])} FROM {rows} r"
            f" {'JOIN' if root else 'CROSS JOIN'} sessions ON number = session"
            + (" WHERE root = :root" if root else "")
            + (f" GROUP BY {', '.join(columns)}" if columns else ""),
            parameters | _filters(subscriptions, root),
        )
        return {row[: len(by)]: Totals(*row[len(by) :]) for row in found if row[len(by)]}


def metered_cost(
    ledger: Ledger, period: Period, subscriptions: Sequence[str], root: int | None = None
) -> float:
    """The one sum that a budget needs, several times faster than `totals_by` gives it."""
    with ledger.reading():
        rows, parameters = _rows(ledger, "spend", period)
        found = ledger.execute(
            f"SELECT total(cost) FROM {rows} r WHERE NOT {_SUBSCRIBED}"
            + (" AND session IN (SELECT number FROM sessions WHERE root = :root)" if root else ""),
            parameters | _filters(subscriptions, root),
        )
        return float(found.fetchone()[0])


def _filters(subscriptions: Sequence[str], root: int | None) -> dict[str, Any]:
    return {"subscriptions": msgspec.json.encode(subscriptions).decode(), "root": root}


def activity(ledger: Ledger, period: Period = ALL_TIME) -> Activity:
    with ledger.reading():
        rows, parameters = _rows(ledger, "activity", period)
        query = f"SELECT tool, sum(calls), sum(errors) FROM {rows} GROUP BY tool"
        found = ledger.execute(query, parameters).fetchall()
    calls = {tool: count for tool, count, _ in found}
    errors = {tool: count for tool, _, count in found if count}
    return Activity(calls.pop(PROMPTS, 0), calls, errors)


def count_sessions(ledger: Ledger, period: Period = ALL_TIME) -> int:
    """Those that did anything in the period; over all time, the empty ones too."""
    with ledger.reading():
        if period == ALL_TIME:
            return int(ledger.one(f"SELECT count(*) FROM sessions WHERE {VISIBLE}"))
        found: set[int] = set()
        for table in ("spend", "activity"):
            rows, parameters = _rows(ledger, table, period)
            found.update(ledger.execute(f"SELECT DISTINCT session FROM {rows}", parameters))
        return len(found)


def _rows(ledger: Ledger, table: str, period: Period) -> tuple[str, dict[str, Any]]:
    """SQL for a rollup's rows within the period, and its parameters.

    Where the period cuts a quarter hour, that part is summed from the facts.
    """
    if period == ALL_TIME:
        return table, {}
    first, last = -(-period.since // QUARTER), period.until // QUARTER
    whole = f"SELECT * FROM {table} WHERE quarter >= :first AND quarter < :last"
    edges = {Period(period.since, min(first * QUARTER, period.until))}
    edges.add(Period(max(last * QUARTER, period.since), period.until))
    cut = [row for edge in edges if edge.since < edge.until for row in _cut(ledger, table, edge)]
    if cut:
        values = ", ".join(f"json_extract(value, '$[{n}]')" for n in range(len(cut[0])))
        whole += f" UNION ALL SELECT {values} FROM json_each(:cut)"
    return f"({whole})", {"first": first, "last": last, "cut": msgspec.json.encode(cut).decode()}


def _cut(ledger: Ledger, table: str, edge: Period) -> list[tuple[Any, ...]]:
    rows = []
    query = f"SELECT DISTINCT session FROM {table} WHERE quarter = ?"
    for session in ledger.column(query, edge.since // QUARTER):
        facts = (
            fact
            for segment in segments.owned(ledger, session, *edge)
            for fact in segment.facts
            if edge.since <= fact.at < edge.until
        )
        rows += [(session, *row) for row in getattr(roll_up(facts, rates.lookup(ledger)), table)]
    return rows
