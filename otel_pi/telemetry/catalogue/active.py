"""Gauges of recently active sessions."""

from collections.abc import Iterator

from otel_pi import clock
from otel_pi.ledger import sessions, timelines
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import METER, Labels
from otel_pi.ledger.sessions import Session
from otel_pi.ledger.totals import Totals, totals_by
from otel_pi.settings import Settings
from otel_pi.telemetry.labels import Slots
from otel_pi.telemetry.metric import BY_SESSION, Sample, gauge
from otel_pi.text import printable

SESSION_INFO = gauge(
    "pi.session.info",
    "",
    f"{BY_SESSION} provider model work",
    "1 for each recently active session, with its latest model.",
)
SESSION_START = gauge("pi.session.start_time", "s", BY_SESSION, "When the session began.")
SESSION_ACTIVITY = gauge(
    "pi.session.last_activity_time", "s", BY_SESSION, "When the session last did anything."
)
SESSION_COST = gauge(
    "pi.session.cost.usd", "{USD}", BY_SESSION, "A root session's cost, delegated work included."
)
SESSION_DIRECT_COST = gauge(
    "pi.session.direct_cost.usd",
    "{USD}",
    BY_SESSION,
    "A root session's cost without delegated work.",
)
CONTEXT_WINDOW = gauge(
    "pi.context.window_tokens",
    "{token}",
    BY_SESSION,
    "The context window of the session's model, where known.",
)
LAST_ANOMALY = gauge(
    "pi.session.last_anomaly_time",
    "s",
    f"{BY_SESSION} rule",
    "When the session last tripped a rule, by the entry's own time.",
)


def active_sessions(ledger: Ledger, settings: Settings, now: int) -> list[Session]:
    """The latest first. A root stays active for as long as any of its children is."""
    since = now - round(settings.active_minutes * clock.MINUTE)
    recent = sessions.active(ledger, since, now + clock.DAY)[: settings.label_limit]
    waiting = {session.root for session in recent} - {session.number for session in recent}
    return recent + [sessions.get(ledger, root) for root in waiting if root]


def session_labels(session: Session, slots: Slots) -> Labels:
    return slots.fit(SESSION_START, (session.agent, session.project, printable(session.id)))


def session_gauges(
    ledger: Ledger, session: Session, labels: Labels, slots: Slots, window: int | None
) -> Iterator[Sample]:
    model = slots.slot("provider", session.provider), slots.slot("model", session.model)
    yield (
        SESSION_INFO,
        (*labels, *model, "delegated" if session.parent else "direct"),
        1,
    )
    yield SESSION_START, labels, session.started / 1000
    yield SESSION_ACTIVITY, labels, session.active_at / 1000
    if window:
        yield CONTEXT_WINDOW, labels, window
    if session.parent is None:
        totals = totals_by(ledger, (), root=session.number).get((), Totals())
        yield SESSION_COST, labels, round(totals.cost, 9)
        yield SESSION_DIRECT_COST, labels, round(totals.cost - totals.delegated, 9)
    for rule, at in timelines.load(ledger, METER, session.number).watched.tripped_at.items():
        yield LAST_ANOMALY, (*labels, rule), at / 1000
