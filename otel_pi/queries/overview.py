"""The figures of the landing page, from the same queries as the reports."""

from datetime import date, timedelta
from typing import NamedTuple

from otel_pi import clock
from otel_pi.accounting.totals import Totals
from otel_pi.ledger.sessions import Session
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.live import active_sessions, spend_windows
from otel_pi.queries.selection import Period, Selection
from otel_pi.queries.totals import total, totals_by

CHART_DAYS = 30
TOP = 6
LISTED_SESSIONS = 12


class Live(NamedTuple):
    session: Session
    totals: Totals
    subagents: int


class Overview(NamedTuple):
    windows: dict[str, Totals]
    days: list[tuple[date, Totals]]
    # Over the chart's days, the costliest first.
    projects: list[tuple[str, Totals]]
    models: list[tuple[str, Totals]]
    live: list[Live]


def overview(accounts: Accounts, now: int) -> Overview:
    def grouped(by: str, period: Period) -> dict[str, Totals]:
        found = totals_by(accounts, [by], Selection(period))
        return {key: totals for (key,), totals in found.items()}

    def top(by: str) -> list[tuple[str, Totals]]:
        return sorted(grouped(by, charted).items(), key=lambda row: -row[1].cost)[:TOP]

    first = clock.local(now) - timedelta(days=CHART_DAYS - 1)
    charted = Period(clock.day_of(clock.millis(first))[0], clock.day_of(now)[1])
    dates = [first.date() + timedelta(days=offset) for offset in range(CHART_DAYS)]
    with accounts.ledger.reading():
        by_day, active = grouped("day", charted), active_sessions(accounts, now)
        return Overview(
            {name: total(accounts, Selection(p)) for name, p in spend_windows(now).items()},
            [(day, by_day.get(day.isoformat(), Totals())) for day in dates],
            top("project"),
            top("model"),
            [
                Live(
                    root,
                    total(accounts, Selection(root=root.number)),
                    sum(other.root == root.number for other in active if other.parent),
                )
                for root in [s for s in active if s.parent is None][:LISTED_SESSIONS]
            ],
        )
