"""Which session a report is about."""

from typing import Any

from otel_pi import clock
from otel_pi.ledger.sessions import Session


def about(session: Session) -> dict[str, Any]:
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
