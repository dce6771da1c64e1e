"""All that the page says of a selection."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from otel_pi import clock
from otel_pi.accounting.causes.analysis import CAUSES
from otel_pi.accounting.totals import Totals
from otel_pi.ledger import sessions
from otel_pi.ledger.database import json_array
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.answers import About, Amount, Range, about, amount, usd
from otel_pi.queries.causes import cause_rows
from otel_pi.queries.forecast import Forecast, forecast_for
from otel_pi.queries.rows import Rows
from otel_pi.queries.selection import Period, Selection
from otel_pi.queries.totals import total, totals_by
from otel_pi.queries.trend import Trend, charted_period, spent_by, spent_on, trend_of
from otel_pi.queries.usage import UsageTotals, usage_report
from otel_pi.queries.why import WhyReport, why_report
from otel_pi.text import UNKNOWN

BY_CAUSE = "cause"


class Wanted(NamedTuple):
    # A dimension, or `BY_CAUSE`.
    stack: str
    ranked: Sequence[str]
    most_sessions: int
    with_why: bool
    # It narrows the trend and the sessions.
    cause: str = ""


class Ranked(Amount, kw_only=True):
    name: str


class RankedSession(About, kw_only=True):
    cost_usd: float
    estimated_usd: float
    lower_bound: bool
    delegated_usd: float
    turns: int
    # What went to the cause that was asked for.
    cause_usd: float | None


class Overview(Range, kw_only=True):
    totals: UsageTotals
    stack: str
    trend: Trend
    # By dimension or tag, the costliest first.
    rankings: dict[str, list[Ranked]]
    sessions: list[RankedSession]
    more_sessions: int
    why: WhyReport | None
    # Of the present month, whatever the period, but with the same filters.
    month: Amount
    forecast: Forecast | None


def overview(accounts: Accounts, selection: Selection, wanted: Wanted) -> Overview:
    why = why_report(accounts, selection) if wanted.with_why else None
    stack = BY_CAUSE if wanted.cause else wanted.stack
    with accounts.ledger.reading():
        by_cause = None
        if why and stack == BY_CAUSE:
            by_cause = _of_causes(accounts, selection, [wanted.cause] if wanted.cause else CAUSES)
            spent = spent_on(accounts, by_cause)
        else:
            spent = spent_by(
                accounts, selection, stack := "project" if stack == BY_CAUSE else stack
            )
        ranked, more = _sessions(accounts, selection, wanted, by_cause if wanted.cause else None)
        month = selection._replace(period=Period(*clock.month_of(clock.now())))
        so_far = total(accounts, month)
        return Overview(
            **Range.of(selection.period).fields(),
            totals=usage_report(accounts, ["kind"], selection).totals,
            stack=stack,
            trend=trend_of(charted_period(accounts, selection), spent),
            rankings=_rankings(accounts, selection, wanted.ranked),
            sessions=ranked,
            more_sessions=more,
            why=why,
            month=amount(so_far),
            forecast=forecast_for(accounts, month, so_far),
        )


def _of_causes(accounts: Accounts, selection: Selection, causes: Sequence[str]) -> Rows:
    sql, parameters = cause_rows(accounts, selection)
    among = "r.measure IN (SELECT value FROM json_each(:causes))"
    return Rows(f"{sql} AND {among}", parameters | {"causes": json_array(causes)})


def _rankings(
    accounts: Accounts, selection: Selection, by: Sequence[str]
) -> dict[str, list[Ranked]]:
    groups, rankings = totals_by(accounts, by, selection), {}
    for place, dimension in enumerate(by):
        parts: dict[str, list[Totals]] = defaultdict(list)
        for group, totals in groups.items():
            parts[group[place] or UNKNOWN].append(totals)
        rows = (Ranked(**amount(Totals.sum_of(p)).fields(), name=n) for n, p in parts.items())
        rankings[dimension] = sorted(rows, key=lambda row: (-row.cost_usd, row.name))
    return rankings


def _sessions(
    accounts: Accounts, selection: Selection, wanted: Wanted, of_cause: Rows | None
) -> tuple[list[RankedSession], int]:
    """The costliest roots, and the number of the others."""
    ledger, roots = accounts.ledger, totals_by(accounts, ["session"], selection)
    costs = {root: totals.cost for (root,), totals in roots.items()}
    if of_cause:
        root = "(SELECT root FROM sessions WHERE number = r.session)"
        query = f"SELECT {root}, total(r.cost) FROM {of_cause.sql} GROUP BY 1"
        costs = {n: cost for n, cost in ledger.execute(query, of_cause.parameters) if usd(cost)}
    ranked = [
        RankedSession(
            **about(sessions.get(ledger, number)).fields(),
            **amount(totals).fields(),
            delegated_usd=usd(totals.delegated),
            turns=totals.turns,
            cause_usd=usd(costs[number]) if of_cause else None,
        )
        for number in nlargest(wanted.most_sessions, costs, key=costs.__getitem__)
        if (totals := roots.get((number,)))
    ]
    return ranked, len(costs) - len(ranked)
