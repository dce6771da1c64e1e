"""Gauges of money by period and of recently active sessions, by today's attribution."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from otel_pi import clock
from otel_pi.ledger import sessions, timelines
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import METER, Labels
from otel_pi.ledger.sessions import Session
from otel_pi.ledger.totals import Period, Totals, totals_by
from otel_pi.settings import Settings
from otel_pi.telemetry import catalogue as metrics
from otel_pi.telemetry.catalogue import Metric
from otel_pi.telemetry.labels import Slots
from otel_pi.text import printable

Sample = tuple[Metric, Labels, float]

SPEND_DIMENSIONS = metrics.SPEND.labels[:-1]


def windows(now: int) -> dict[str, Period]:
    # The hour runs on to the end of a quarter, since the writer's clock may be a little ahead.
    hour_end = (now + clock.MINUTE) // clock.QUARTER * clock.QUARTER + clock.QUARTER
    return {
        "hour": Period(now - clock.HOUR, hour_end),
        "day": Period(*clock.day_of(now)),
        "month": Period(*clock.month_of(now)),
    }


def spend_by_window(
    ledger: Ledger, settings: Settings, slots: Slots, now: int
) -> dict[Labels, dict[str, Totals]]:
    found: dict[Labels, dict[str, Totals]] = defaultdict(lambda: defaultdict(Totals))
    for window, period in windows(now).items():
        for labels, totals in totals_by(
            ledger, SPEND_DIMENSIONS, period, settings.subscriptions
        ).items():
            found[slots.fit(metrics.SPEND, (*labels, window))[:-1]][window] += totals
    return found


def spend_gauges(spend: Mapping[Labels, Mapping[str, Totals]], now: int) -> Iterator[Sample]:
    """Each label set is given in every window, since a pushed series that vanishes lingers."""
    periods = windows(now)
    unknown: dict[tuple[Metric, Labels], float] = defaultdict(float)
    for labels, by_window in spend.items():
        for window in periods:
            totals = by_window.get(window, Totals())
            yield metrics.SPEND, (*labels, window), round(totals.cost, 9)
            unknown[metrics.SPEND_UNPRICED, (*labels[:4], window)] += totals.unpriced_calls
            unknown[metrics.SPEND_INCOMPLETE, (*labels[:4], window)] += totals.incomplete_calls
    yield from ((metric, labels, count) for (metric, labels), count in unknown.items())
    for window in ("day", "month"):
        yield metrics.SPEND_WINDOW_START, (window,), periods[window].since / 1000
        yield metrics.SPEND_WINDOW_END, (window,), periods[window].until / 1000


def active_sessions(ledger: Ledger, settings: Settings, now: int) -> list[Session]:
    """The latest first. A root stays active for as long as any of its children is."""
    since = now - round(settings.active_minutes * clock.MINUTE)
    recent = sessions.active(ledger, since, now + clock.DAY)[: settings.label_limit]
    waiting = {session.root for session in recent} - {session.number for session in recent}
    return recent + [sessions.get(ledger, root) for root in waiting if root]


def session_labels(session: Session, slots: Slots) -> Labels:
    return slots.fit(metrics.SESSION_START, (session.agent, session.project, printable(session.id)))


def session_gauges(
    ledger: Ledger, session: Session, labels: Labels, slots: Slots, window: int | None
) -> Iterator[Sample]:
    model = slots.slot("provider", session.provider), slots.slot("model", session.model)
    yield (
        metrics.SESSION_INFO,
        (*labels, *model, "delegated" if session.parent else "direct"),
        1,
    )
    yield metrics.SESSION_START, labels, session.started / 1000
    yield metrics.SESSION_ACTIVITY, labels, session.active_at / 1000
    if window:
        yield metrics.CONTEXT_WINDOW, labels, window
    if session.parent is None:
        totals = totals_by(ledger, (), root=session.number).get((), Totals())
        yield metrics.SESSION_COST, labels, round(totals.cost, 9)
        yield metrics.SESSION_DIRECT_COST, labels, round(totals.cost - totals.delegated, 9)
    for rule, at in timelines.load(ledger, METER, session.number).watched.tripped_at.items():
        yield metrics.LAST_ANOMALY, (*labels, rule), at / 1000
