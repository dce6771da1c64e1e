"""Work out what `forget` would remove."""

from typing import NamedTuple

from otel_pi.errors import UserError
from otel_pi.ledger import sessions
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.totals import Period, Totals, count_sessions, totals_by
from otel_pi.reports.lookup import find_session
from otel_pi.settings.load import suggestion


class Selection(NamedTuple):
    what: str
    sessions: int
    totals: Totals
    numbers: frozenset[int] = frozenset()


def select_session(ledger: Ledger, typed: str) -> Selection:
    session = find_session(ledger, typed)
    if session.parent:
        # Its parent's reports would bring its cost straight back.
        root = sessions.get(ledger, session.root)
        raise UserError(f"{session.id} is a subagent's session; forget its root, {root.id}")
    return _with_children(ledger, f"session {session.id}", [session.number])


def select_project(ledger: Ledger, project: str) -> Selection:
    numbers = [session.number for session in sessions.in_project(ledger, project)]
    if not numbers:
        known = {session.project for session in sessions.latest_first(ledger)}
        raise UserError(f"no project is named {project!r}{suggestion(project, known)}")
    return _with_children(ledger, f"project {project}", numbers)


def select_before(ledger: Ledger, cutoff: int, typed: str) -> Selection:
    period = Period(0, cutoff)
    totals = totals_by(ledger, (), period).get((), Totals())
    return Selection(f"everything before {typed}", count_sessions(ledger, period), totals)


def _with_children(ledger: Ledger, what: str, numbers: list[int]) -> Selection:
    family = frozenset(sessions.with_descendants(ledger, numbers))
    parts = (totals for (n,), totals in totals_by(ledger, ["session"]).items() if n in family)
    return Selection(what, len(family), sum(parts, Totals()), family)
