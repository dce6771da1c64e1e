"""Replay past spend as the samples that a sidecar would have pushed, month by month.

Gauges come every five minutes, from the start of a busy quarter hour until the trailing hour is
empty again. Idle time has none, as on a laptop that is off, which keeps a year small. So does
giving a counter only once a quarter hour, and only on the days on which it moves.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from otel_pi import clock
from otel_pi.accounting.totals import Totals
from otel_pi.clock import HOUR, MINUTE, QUARTER, SECOND
from otel_pi.ledger import meta, series
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import Labels
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.selection import Period, Selection
from otel_pi.queries.totals import totals_by
from otel_pi.telemetry.metrics.catalogue.money import (
    SPEND,
    SPEND_INCOMPLETE,
    SPEND_UNPRICED,
    SPEND_WINDOW_END,
    SPEND_WINDOW_START,
)
from otel_pi.telemetry.metrics.catalogue.usage import COST, TOKENS
from otel_pi.telemetry.metrics.labels import Slots
from otel_pi.telemetry.metrics.metric import Metric

STEP = 5 * MINUTE

Key = tuple[Metric, Labels]
Amounts = dict[Key, float]
# Each series' values, oldest first, and the times at which it had each.
Samples = dict[Key, list[tuple[float, tuple[int, ...]]]]

_MODEL = ("agent", "project", "provider", "model")
_DIMENSIONS = (*_MODEL, "kind", "pricing", "work", "billing")
_QUARTERS_IN_HOUR = HOUR // QUARTER


def default_end(ledger: Ledger, now: int) -> int:
    """A time before any live sample. It is kept, so that a second run writes the same."""
    with meta.changing(ledger) as values:
        if values.backfill_until is None:
            # A scraper stamps its samples a little before they are made.
            before_scrapes = max(values.collected - clock.MINUTE, values.counting_since)
            values.backfill_until = before_scrapes if values.collected else now
        return values.backfill_until


class History:
    """Make it inside one transaction, once the live counters are up to date."""

    def __init__(self, accounts: Accounts, period: Period) -> None:
        ledger = accounts.ledger
        self._since, self._end = period
        self._slots = Slots(ledger, accounts.settings.label_limit, may_take=False)
        self._keys: dict[Key, Key] = {}
        # By quarter hour, what was added to the gauges (less their `window`) and to the counters.
        self._spent: dict[int, Amounts] = defaultdict(lambda: defaultdict(float))
        self._counted: dict[int, Amounts] = defaultdict(lambda: defaultdict(float))
        past = Period(until=period.until)
        rows = totals_by(accounts, ("quarter", *_DIMENSIONS), Selection(past))
        for (quarter, *labels), totals in rows.items():
            _add(self._spent[quarter], self._gauge_parts(labels, totals))
            _add(self._counted[quarter], self._counter_parts(labels, totals))

        # A live counter keeps old labels and old prices. Counting back from it leaves no step.
        lifetime: Amounts = defaultdict(float)
        for (*labels,), totals in totals_by(accounts, _DIMENSIONS).items():
            _add(lifetime, self._counter_parts(labels, totals))
        # One that a collector has yet to see will be held at 0, which would read as a reset.
        is_collected = meta.read(ledger).collected
        self._counters = {
            (metric, labels): live.value - lifetime[metric, labels]
            for metric in (COST, TOKENS)
            for labels, live in series.load(ledger, metric).items()
            if (metric, labels) in lifetime and not (is_collected and live.held_until is None)
        }

    def months(self, progress: Callable[[int, int], None]) -> Iterator[tuple[int, Samples]]:
        """Each local month's start and samples. To be called once."""
        last = (self._end - 1) // QUARTER
        trailing = {busy + n for busy in self._spent for n in range(_QUARTERS_IN_HOUR + 1)}
        quarters = sorted(q for q in trailing | {last} if q <= last) if self._spent else []
        born: set[Key] = set()
        for (start, _), in_month in groupby(quarters, lambda q: clock.month_of(q * QUARTER)):
            samples: Samples = defaultdict(list)
            month: Amounts = defaultdict(float)
            for _, in_day in groupby(in_month, lambda q: clock.day_of(q * QUARTER)):
                day = list(in_day)
                moving = {key for quarter in day for key in self._counted.get(quarter, ())}
                born |= moving
                # Every counter is in the last day, so that each meets its live series.
                counters = (born if day[-1] == last else moving) & self._counters.keys()
                self._replay_day(day, month, counters, samples)
                progress(day[-1] - quarters[0] + 1, last - quarters[0] + 1)
            if samples:
                yield start, samples

    def _replay_day(
        self, quarters: Sequence[int], month: Amounts, counters: set[Key], samples: Samples
    ) -> None:
        began = quarters[0] * QUARTER
        fixed: Amounts = {}
        for window, (since, until) in (
            ("day", clock.day_of(began)),
            ("month", clock.month_of(began)),
        ):
            fixed[SPEND_WINDOW_START, (window,)] = since / SECOND
            fixed[SPEND_WINDOW_END, (window,)] = until / SECOND
        day: Amounts = defaultdict(float)
        in_hour: set[Key] = set()

        def gauges_after(quarter: int) -> Amounts:
            hour: Amounts = defaultdict(float, dict.fromkeys(in_hour, 0.0))
            for recent in range(quarter - _QUARTERS_IN_HOUR + 1, quarter + 1):
                _add(hour, self._spent.get(recent, {}).items())
            in_hour.update(hour)
            return fixed | {
                (metric, (*labels, window)): amount
                for window, amounts in (("hour", hour), ("day", day), ("month", month))
                for (metric, labels), amount in amounts.items()
            }

        def counts() -> Amounts:
            return {key: _just_under(self._counters[key]) for key in counters}

        gauges = gauges_after(quarters[0] - 1)
        for previous, quarter in pairwise([0, *quarters]):
            # Just before each boundary, so that a day's last sample holds the whole day.
            closes = min((quarter + 1) * QUARTER - SECOND, self._end)
            within = range(quarter * QUARTER + STEP - SECOND, closes, STEP)
            self._record(samples, gauges, within)
            if quarter > previous + 1:
                # After a pause, a counter needs a sample to rise from.
                self._record(samples, counts(), within[:1])
            for totals in (day, month):
                _add(totals, self._spent.get(quarter, {}).items())
            counted = self._counted.get(quarter, {})
            _add(self._counters, ((key, counted[key]) for key in counters & counted.keys()))
            gauges = gauges_after(quarter)
            self._record(samples, gauges | counts(), [closes])

    def _record(self, samples: Samples, state: Amounts, times: Iterable[int]) -> None:
        if shared := tuple(at for at in times if at >= self._since):
            for key, value in state.items():
                samples[key].append((value, shared))

    def _gauge_parts(self, labels: Sequence[str], totals: Totals) -> Iterator[tuple[Key, float]]:
        *model, _, _, work, billing = labels
        yield self._key(SPEND, *model, work, billing), totals.cost
        if totals.unpriced_calls:
            yield self._key(SPEND_UNPRICED, *model), totals.unpriced_calls
        if totals.incomplete_calls:
            yield self._key(SPEND_INCOMPLETE, *model), totals.incomplete_calls

    def _counter_parts(self, labels: Sequence[str], totals: Totals) -> Iterator[tuple[Key, float]]:
        *model, kind, pricing, _, _ = labels
        yield self._key(COST, *model, kind, pricing), totals.cost
        for token_type, amount in totals.spend.by_type().items():
            yield self._key(TOKENS, *model, kind, token_type), amount

    def _key(self, metric: Metric, *labels: str) -> Key:
        if (metric, labels) not in self._keys:
            padded = labels + ("",) * (len(metric.labels) - len(labels))
            self._keys[metric, labels] = metric, self._slots.fit(metric, padded)[: len(labels)]
        return self._keys[metric, labels]


def _add(amounts: Amounts, parts: Iterable[tuple[Key, float]]) -> None:
    for key, amount in parts:
        amounts[key] += amount


def _just_under(count: float) -> float:
    """A last bit above the live value would read as a reset."""
    return max(count if count.is_integer() else count - 1e-7, 0.0)
