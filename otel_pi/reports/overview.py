"""The figures of the landing page, from the same queries as the reports."""

from datetime import date, timedelta
from typing import NamedTuple

from otel_pi import clock
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.ledger.totals import Period, Totals, totals_by
from otel_pi.settings import Settings
from otel_pi.telemetry.catalogue.active import active_sessions
from otel_pi.telemetry.catalogue.money import windows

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


def overview(ledger: Ledger, settings: Settings, now: int) -> Overview:
    def grouped(by: str, period: Period) -> dict[str, Totals]:
        found = totals_by(ledger, [by], period, settings.subscriptions)
        return {key: totals for (key,), totals in found.items()}

    def top(by: str) -> list[tuple[str, Totals]]:
        return sorted(grouped(by, charted).items(), key=lambda row: -row[1].cost)[:TOP]

    first = clock.local(now) - timedelta(days=CHART_DAYS - 1)
    charted = Period(clock.day_of(clock.millis(first))[0], clock.day_of(now)[1])
    dates = [first.date() + timedelta(days=offset) for offset in range(CHART_DAYS)]
    with ledger.reading():
        by_day, active = grouped("day", charted), active_sessions(ledger, settings, now)
        return Overview(
            {
                name: sum(grouped("billing", p).values(), Totals())
                for name, p in windows(now).items()
            },
            [(day, by_day.get(day.isoformat(), Totals())) for day in dates],
            top("project"),
            top("model"),
            [
                Live(
                    root,
                    totals_by(ledger, (), root=root.number).get((), Totals()),
                    sum(other.root == root.number for other in active if other.parent),
                )
                for root in [s for s in active if s.parent is None][:LISTED_SESSIONS]
            ],
        )
