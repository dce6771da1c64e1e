"""Gauges of the budget's limits and of the spend that counts toward them."""

from collections.abc import Iterable

from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.settings import Settings
from otel_pi.telemetry.gauges import Sample


def budget_gauges(
    ledger: Ledger, settings: Settings, active: list[Session], now: int
) -> Iterable[Sample]:
    return ()
