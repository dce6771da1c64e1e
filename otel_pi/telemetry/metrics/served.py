"""Remember which series of `pi_spend_usd` have been served this month.

Spend that moves to other labels has to leave a 0 behind, or its last value would count as well.
"""

from collections.abc import Collection

from otel_pi import clock
from otel_pi.ledger import meta, series
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import Labels
from otel_pi.telemetry.metrics.catalogue.money import SPEND_DIMENSIONS


class ServedSpend:
    def __init__(self) -> None:
        self._month = self._counting_since = 0
        self._served: set[Labels] = set()
        # Only what has spend is stored. After `forget`, the rest may hold forgotten names.
        self._with_spend: frozenset[Labels] = frozenset()
        self._stored: tuple[int, int, frozenset[Labels]] | None = None

    def note(self, ledger: Ledger, with_spend: Collection[Labels], now: int) -> set[Labels]:
        """Returns all that have been served, these included."""
        if (month := clock.month_of(now)[0]) != self._month:
            self._month, self._served = month, series.served_spend(ledger, month, SPEND_DIMENSIONS)
        self._served.update(with_spend)
        self._with_spend = frozenset(with_spend)
        self._counting_since = meta.read(ledger).counting_since
        return self._served

    def save(self, ledger: Ledger) -> None:
        """Scrapes never write, so another thread does this."""
        noted = month, since, label_sets = self._month, self._counting_since, self._with_spend
        if noted == self._stored or not label_sets:
            return
        with ledger.writing():
            if meta.read(ledger).counting_since == since:
                series.add_served_spend(ledger, month, SPEND_DIMENSIONS, label_sets)
        self._stored = noted
