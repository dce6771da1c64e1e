"""Spend that may be missing because a line or a file could not be read.

Nothing says when or on what it was spent. So a gap in a session's file makes every total that
takes in that session a lower bound, and a file of no known session does so to the machine's.
"""

from collections.abc import Iterator

from otel_pi.accounting.facts import ASSISTANT
from otel_pi.accounting.rollup import empty_row
from otel_pi.ledger import files, sessions, skips
from otel_pi.ledger.sessions import Session
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.rows import ExtraRow
from otel_pi.queries.selection import Period
from otel_pi.sessions.projects import is_excluded


def sessions_with_gaps(accounts: Accounts) -> set[int]:
    ledger = accounts.ledger
    unreadable = (files.session_at(ledger, path) for path in accounts.unreadable)
    return {*sessions.with_lost_lines(ledger), *filter(None, unreadable)}


def unread_paths(accounts: Accounts) -> int:
    """Files and folders that may hold anyone's spend, of any time."""
    return len(accounts.unreadable) + len(uncounted_files(accounts))


def uncounted_files(accounts: Accounts) -> list[str]:
    found = skips.uncounted_files(accounts.ledger)
    return [path for path in found if not is_excluded(accounts.settings.exclude, path, "")]


def was_going_on(session: Session, period: Period) -> bool:
    return session.active_at >= period.since and session.started < period.until


def stand_ins(accounts: Accounts, with_gaps: set[int], period: Period) -> Iterator[ExtraRow]:
    """An empty row for each such session that has none in the period to carry its mark."""
    ledger = accounts.ledger
    has_rows = "SELECT 1 FROM spend WHERE session = ? AND quarter >= ? AND quarter < ?"
    for number in with_gaps:
        if ledger.one(has_rows, number, *period.whole_quarters()):
            continue
        session = sessions.get(ledger, number)
        if was_going_on(session, period) and sessions.is_visible(ledger, number):
            at = min(session.active_at, period.until - 1)
            yield number, empty_row(at, session.provider, session.model, ASSISTANT)
