"""Show a new series as 0 for a while, so that `increase()` sees its first value as growth."""

from collections.abc import Hashable
from typing import NamedTuple

from otel_pi import clock
from otel_pi.ledger import meta, series
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import Series, SeriesKey

# A collector that has been silent for longer has gone, and its gap is no interval.
LONGEST_INTERVAL = 5 * clock.MINUTE
MOST_COLLECTORS = 64
# So a collector sees the 0 twice, and the true value at its third collection.
INTERVALS_HELD = 1.5


class _Collector(NamedTuple):
    last: int
    # It sees the true value of any series that was first collected by this time, which never falls.
    released_through: int


class Holds:
    """Each collector waits by its own interval. A person with `curl` sees the true values."""

    def __init__(self) -> None:
        self._collectors: dict[Hashable, _Collector] = {}
        self._present = _Collector(0, 0)
        self._since: dict[SeriesKey, int] = {}
        self._unsaved: dict[SeriesKey, int] = {}
        self._counting_since = 0
        # When a collector first saw the counters, or 0.
        self._collected = 0
        self._is_history = False

    def begin(self, ledger: Ledger, collector: Hashable, least_interval: int, now: int) -> None:
        """Note a collection. A scraper tells only its timeout, so its interval is measured."""
        last, released_through = self._collectors.pop(collector, (now, 0))
        gap = now - last if 0 <= now - last <= LONGEST_INTERVAL else 0
        held = round(INTERVALS_HELD * max(least_interval, gap))
        self._present = _Collector(now, max(released_through, now - held))
        self._collectors[collector] = self._present
        if len(self._collectors) > MOST_COLLECTORS:
            del self._collectors[next(iter(self._collectors))]
        if (stored := meta.read(ledger)).counting_since != self._counting_since:
            self._counting_since, self._collected = stored.counting_since, stored.collected
            self._since, self._unsaved = {}, {}
        # What the first collector finds is history, and is meant to be a series' first value.
        self._is_history, self._collected = not self._collected, self._collected or now

    def release_all(self) -> None:
        """For a last collection. There is no later one that could bring the true values."""
        self._present = self._present._replace(released_through=self._present.last)
        self._collectors.clear()

    def is_held(self, key: SeriesKey, stored: Series, now: int) -> bool:
        """For the collector that has just begun."""
        since = self._since.get(key, stored.held_since)
        if since is None:
            since = self._since[key] = self._unsaved[key] = 0 if self._is_history else now
        if self._unsaved.get(key) and self._collectors:
            # Only a stored hold is released. After a crash, a new one would make the series fall.
            return True
        if since and all(
            since <= other.released_through or now - other.last > LONGEST_INTERVAL
            for other in self._collectors.values()
        ):
            # Released for good, even if the clock is put back.
            since = self._since[key] = self._unsaved[key] = 0
        return since > self._present.released_through

    def save(self, ledger: Ledger) -> None:
        """Scrapes never write, since another process may hold the ledger's lock."""
        unsaved = dict(self._unsaved)
        if not (unsaved or (self._collected and not meta.read(ledger).collected)):
            return
        with meta.changing(ledger) as values:
            if values.counting_since == self._counting_since:
                series.save_holds(ledger, unsaved)
                values.collected = self._collected
        for key, since in unsaved.items():
            if self._unsaved.get(key) == since:
                del self._unsaved[key]
