"""The figures of `otel-pi report`, `why` and `session`, for Python programs.

Each call first reads what is new into the user's ledger, as the commands do. An answer's fields are
the keys of that command's `--json`. A fault that the user can mend raises `UserError`.
"""

from otel_pi.errors import UserError
from otel_pi.ingest.once import current_ledger
from otel_pi.ingest.second_read import read_again
from otel_pi.ledger import sessions
from otel_pi.queries.accounts import accounts_of
from otel_pi.queries.filters import Filters, Names, dimensions_of, listed, selection_of
from otel_pi.queries.lookup import find_session
from otel_pi.queries.session import SessionReport, session_report
from otel_pi.queries.usage import UsageReport, usage_report
from otel_pi.queries.why import WhyReport, why_report

__all__ = [
    "Filters",
    "SessionReport",
    "UsageReport",
    "UserError",
    "WhyReport",
    "report",
    "session",
    "why",
]

_EVERYTHING = Filters()


def report(filters: Filters = _EVERYTHING, *, by: Names = (), tree: bool = False) -> UsageReport:
    """Cost and usage, by up to three dimensions."""
    with current_ledger(listed(filters.root)) as ingest:
        accounts = accounts_of(ingest)
        dimensions = dimensions_of(accounts, by, tree)
        return usage_report(accounts, dimensions, selection_of(accounts, filters), tree)


def why(filters: Filters = _EVERYTHING) -> WhyReport:
    """Causes, the change from the period before, and advice."""
    with current_ledger(listed(filters.root)) as ingest:
        accounts = accounts_of(ingest)
        selection = selection_of(accounts, filters)
        read_again(ingest, selection.sessions)
        return why_report(accounts, selection)


def session(name: str | None = None, *, root: Names = ()) -> SessionReport:
    """The runs of one session, given by its id, name or path. By default, of the latest."""
    with current_ledger(listed(root)) as ingest:
        chosen = find_session(ingest.ledger, name)
        read_again(ingest, sessions.with_descendants(ingest.ledger, [chosen.number]))
        return session_report(accounts_of(ingest), chosen)
