"""Show a new series as 0 for a while, so that `increase()` sees its first value as growth."""

from collections.abc import Hashable

from otel_pi import clock
from otel_pi.ledger import meta, series
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import Series, SeriesKey

# A collector that has been silent for longer has gone, and its gap is no interval.
LONGEST_INTERVAL = 5 * clock.MINUTE
MOST_COLLECTORS = 64
INTERVALS_HELD = 2.2


class Holds:
    """Holds apply to collectors only: a person with `curl` always sees the true values."""

    def __init__(self) -> None:
        self._collectors: dict[Hashable, tuple[int, int]] = {}
        self._until: dict[SeriesKey, int] = {}
        self._unsaved: dict[SeriesKey, int] = {}
        self._counting_since = 0
        # When a collector first saw the counters, or 0.
        self._collected = 0
        self._is_history = False

    def begin(self, ledger: Ledger, collector: Hashable, least_interval: int, now: int) -> None:
        """Note a collection. A scraper tells only its timeout, so its interval is measured."""
        last, _ = self._collectors.pop(collector, (now, 0))
        gap = now - last if 0 <= now - last <= LONGEST_INTERVAL else 0
        self._collectors[collector] = now, max(least_interval, gap)
        if len(self._collectors) > MOST_COLLECTORS:
            del self._collectors[next(iter(self._collectors))]
        if (stored := meta.read(ledger)).counting_since != self._counting_since:
            self._counting_since, self._collected = stored.counting_since, stored.collected
            self._until, self._unsaved = {}, {}
        # What the first collector finds is history, and is meant to be a series' first value.
        self._is_history, self._collected = not self._collected, self._collected or now

    def is_held(self, key: SeriesKey, stored: Series, now: int) -> bool:
        until = self._until.get(key, stored.held_until)
        if until is None:
            until = 0 if self._is_history else now + self._duration(now)
            self._until[key] = self._unsaved[key] = until
        if 0 < until <= now:
            # Released for good, even if the clock is put back.
            until = self._until[key] = self._unsaved[key] = 0
        return until > now

    def _duration(self, now: int) -> int:
        slowest = max(
            interval
            for last, interval in self._collectors.values()
            if now - last <= max(LONGEST_INTERVAL, 2 * interval)
        )
        return round(INTERVALS_HELD * slowest)

    def save(self, ledger: Ledger) -> None:
        """Scrapes never write, since another process may hold the ledger's lock."""
        unsaved = dict(self._unsaved)
        if not (unsaved or (self._collected and not meta.read(ledger).collected)):
            return
        with meta.changing(ledger) as values:
            if values.counting_since == self._counting_since:
                series.save_holds(ledger, unsaved)
                values.collected = self._collected
        for key, until in unsaved.items():
            if self._unsaved.get(key) == until:
                del self._unsaved[key]
