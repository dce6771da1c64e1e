"""Gauges of money by period, by today's attribution."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from otel_pi import clock
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import Labels
from otel_pi.ledger.totals import Period, Totals, totals_by
from otel_pi.settings import Settings
from otel_pi.telemetry.labels import Slots
from otel_pi.telemetry.metric import BY_MODEL, Metric, Sample, gauge

SPEND = gauge(
    "pi.spend.usd",
    "{USD}",
    f"{BY_MODEL} work billing window",
    "Cost in the trailing `hour`, and in the local calendar `day` and `month`.",
)
SPEND_UNPRICED = gauge(
    "pi.spend.unpriced_calls",
    "{call}",
    f"{BY_MODEL} window",
    "Calls in the window that still have no price.",
)
SPEND_INCOMPLETE = gauge(
    "pi.spend.incomplete_calls",
    "{call}",
    f"{BY_MODEL} window",
    "Calls in the window whose usage is unknown.",
)
SPEND_WINDOW_START = gauge(
    "pi.spend.window_start_time", "s", "window", "When the host's current `day` and `month` began."
)
SPEND_WINDOW_END = gauge(
    "pi.spend.window_end_time", "s", "window", "When the host's current `day` and `month` end."
)
# The guard measures these two.
BUDGET_LIMIT = gauge(
    "pi.budget.limit.usd",
    "{USD}",
    "scope level",
    "Each limit in force, once a budget is set or the guard is installed.",
)
BUDGET_SPEND = gauge(
    "pi.budget.spend.usd",
    "{USD}",
    "scope",
    "Spend that counts toward the budget; for `session`, the costliest active one's.",
)

SPEND_DIMENSIONS = SPEND.labels[:-1]


def windows(now: int) -> dict[str, Period]:
    # The hour runs on to the end of a quarter, since the writer's clock may be a little ahead.
    hour_end = (now + clock.MINUTE) // clock.QUARTER * clock.QUARTER + clock.QUARTER
    return {
        "hour": Period(now - clock.HOUR, hour_end),
        "day": Period(*clock.day_of(now)),
        "month": Period(*clock.month_of(now)),
    }


def spend_by_window(
    ledger: Ledger, settings: Settings, slots: Slots, now: int
) -> dict[Labels, dict[str, Totals]]:
    found: dict[Labels, dict[str, Totals]] = defaultdict(lambda: defaultdict(Totals))
    for window, period in windows(now).items():
        for labels, totals in totals_by(
            ledger, SPEND_DIMENSIONS, period, settings.subscriptions
        ).items():
            found[slots.fit(SPEND, (*labels, window))[:-1]][window] += totals
    return found


def spend_gauges(spend: Mapping[Labels, Mapping[str, Totals]], now: int) -> Iterator[Sample]:
    """Each label set is given in every window, since a pushed series that vanishes lingers."""
    periods = windows(now)
    unknown: dict[tuple[Metric, Labels], float] = defaultdict(float)
    for labels, by_window in spend.items():
        for window in periods:
            totals = by_window.get(window, Totals())
            yield SPEND, (*labels, window), round(totals.cost, 9)
            unknown[SPEND_UNPRICED, (*labels[:4], window)] += totals.unpriced_calls
            unknown[SPEND_INCOMPLETE, (*labels[:4], window)] += totals.incomplete_calls
    yield from ((metric, labels, count) for (metric, labels), count in unknown.items())
    for window in ("day", "month"):
        yield SPEND_WINDOW_START, (window,), periods[window].since / 1000
        yield SPEND_WINDOW_END, (window,), periods[window].until / 1000
