"""Which session a report is about."""

from otel_pi import clock
from otel_pi.ledger.sessions import Session
from otel_pi.reports.usage import Json


def about(session: Session) -> Json:
    return {
        "id": session.id,
        "name": session.name,
        "agent": session.subagent or session.agent,
        "project": session.project,
        "provider": session.provider,
        "model": session.model,
        "started": clock.iso(session.started),
        "last_activity": clock.iso(session.active_at),
    }
