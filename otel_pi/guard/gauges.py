"""Gauges of the budget's limits and of the spend that counts toward them."""

from collections.abc import Iterator

from otel_pi.guard import install, policy
from otel_pi.guard.budget import Windows, budget_of
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.settings import Settings
from otel_pi.telemetry.catalogue.money import BUDGET_LIMIT, BUDGET_SPEND
from otel_pi.telemetry.metric import Sample


def budget_gauges(
    ledger: Ledger, settings: Settings, active: list[Session], now: int
) -> Iterator[Sample]:
    spent = Windows(ledger, settings, now).all_spent()
    for root in (session for session in active if session.parent is None):
        cost = Windows(ledger, settings, now, root).spent("session")
        spent["session"] = max(spent["session"], cost)
    yield from ((BUDGET_SPEND, (scope,), usd) for scope, usd in spent.items())
    # Alerts compare with these, and nobody is to be alerted by limits that they never chose.
    if settings.budget or install.status().installed:
        for scope, level, usd in policy.limits_of(budget_of(settings)):
            yield BUDGET_LIMIT, (scope, level), usd
