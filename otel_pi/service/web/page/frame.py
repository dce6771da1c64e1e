"""What stands around every view: whose figures they are, and whether anything is amiss."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_pi import clock, demo
from otel_pi.accounting import budget as policy
from otel_pi.guard.gauges import has_chosen_limits
from otel_pi.ledger.sessions import Session
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.budgets import Scopes
from otel_pi.queries.live import active_sessions
from otel_pi.queries.present import (
    PRESENT,
    PresentAnomaly,
    nearest_to_limit,
    notices_since,
    present_anomalies,
)
from otel_pi.service.web.visit import Visit
from otel_pi.telemetry.origin import origin_of
from otel_pi.text import counted


class Frame(NamedTuple):
    visit: Visit
    is_ready: bool = True
    host: str = ""
    live_sessions: int = 0
    alerts: Sequence[PresentAnomaly] = ()
    # What is less grave than those, the gravest first.
    warnings: Sequence[str] = ()

    @property
    def is_demo(self) -> bool:
        return self.host == demo.HOST

    @property
    def status(self) -> tuple[str, str]:
        """A style, and a few words."""
        if self.visit.problems:
            return "bad", counted(len(self.visit.problems), "problem")
        if self.alerts:
            return "bad", counted(len(self.alerts), "alert")
        if self.warnings:
            return "warn", self.warnings[0]
        return ("ok", "No alerts") if self.is_ready else ("warn", "Starting")


def frame_of(accounts: Accounts, visit: Visit) -> Frame:
    now = clock.now()
    with accounts.ledger.reading():
        active = active_sessions(accounts, now)
        roots = [session for session in active if session.parent is None]
        return Frame(
            visit,
            host=origin_of(accounts).host,
            live_sessions=len(roots),
            alerts=[one for one in present_anomalies(accounts, active, now) if one.alerts],
            warnings=list(_warnings(accounts, roots, now)),
        )


def _warnings(accounts: Accounts, roots: list[Session], now: int) -> Iterator[str]:
    if recent := notices_since(accounts, now - PRESENT):
        yield counted(len(recent), "new notice")
    if has_chosen_limits(accounts.settings):
        scopes = nearest_to_limit(accounts, roots, now) or Scopes(accounts, now)
        for breach in policy.breaches(scopes.budget, scopes.all_spent()):
            yield f"{breach.limit.scope.capitalize()} budget: {breach.limit.level}"
