"""The value of every metric at one moment, from one state of the ledger."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from otel_pi import clock
from otel_pi.ingest.contexts import Context, LiveContexts
from otel_pi.ledger import meta, readers, series
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.readers import ReaderName
from otel_pi.ledger.series import Labels, Series
from otel_pi.ledger.sessions import Session
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.live import active_sessions
from otel_pi.telemetry.metrics.catalogue import METRICS
from otel_pi.telemetry.metrics.catalogue.active import session_gauges, session_labels
from otel_pi.telemetry.metrics.catalogue.context import as_attributed, context_gauges
from otel_pi.telemetry.metrics.catalogue.money import spend_by_window, spend_gauges
from otel_pi.telemetry.metrics.catalogue.sidecar import ledger_gauges
from otel_pi.telemetry.metrics.catalogue.usage import SOURCE_TOKENS
from otel_pi.telemetry.metrics.holds import Holds
from otel_pi.telemetry.metrics.labels import Slots
from otel_pi.telemetry.metrics.metric import Metric, Sample
from otel_pi.telemetry.metrics.served import ServedSpend
from otel_pi.text import printable

# From the accounts, the active sessions and the time, to the gauges that other parts add.
MoreGauges = Callable[[Accounts, list[Session], int], Iterable[Sample]]


class NotReadyError(Exception):
    """History has yet to be counted. Served half counted, it would look like new spend."""


class Collection(NamedTuple):
    """Who collects, and the least that their interval can be, in milliseconds."""

    collector: Hashable
    interval: int


class Snapshot(NamedTuple):
    host: str
    since: int
    at: int
    series: dict[Metric, dict[Labels, Series]]


def host_label(accounts: Accounts) -> str:
    return printable(accounts.settings.host_label or meta.read(accounts.ledger).host)


class Snapshots:
    """Safe to use from any thread, given accounts with a connection that nothing else uses."""

    def __init__(self, accounts: Callable[[], Accounts], more_gauges: MoreGauges) -> None:
        self.contexts = LiveContexts()
        self._accounts = accounts
        self._more_gauges = more_gauges
        self._holds = Holds()
        self._served = ServedSpend()
        self._lock = threading.Lock()

    def take(self, collection: Collection | None = None) -> Snapshot:
        accounts, now = self._accounts(), clock.now()
        ledger = accounts.ledger
        with self._lock, ledger.reading():
            if readers.cursor(ledger, ReaderName.METER) is None:
                raise NotReadyError
            found: dict[Metric, dict[Labels, Series]] = defaultdict(dict)
            for metric in METRICS:
                if metric.kind != "gauge":
                    found[metric] = series.load(ledger, metric)
            if collection:
                self._holds.begin(ledger, *collection, now)
                self._hold_new_series(found, now)
            found[SOURCE_TOKENS] = as_attributed(found[SOURCE_TOKENS], accounts.settings)
            for metric, labels, value in self._gauges(accounts, now):
                found[metric][labels] = Series(value)
            return Snapshot(host_label(accounts), meta.read(ledger).counting_since, now, found)

    def save(self, ledger: Ledger) -> None:
        """Store what has been served, through a connection that may write."""
        self._holds.save(ledger)
        self._served.save(ledger)

    def _hold_new_series(self, found: dict[Metric, dict[Labels, Series]], now: int) -> None:
        for metric, stored in found.items():
            for labels, value in stored.items():
                if self._holds.is_held((metric, labels), value, now):
                    stored[labels] = Series(0.0, value.buckets and [0] * len(value.buckets))

    def _gauges(self, accounts: Accounts, now: int) -> Iterator[Sample]:
        slots = Slots(accounts.ledger, accounts.settings.label_limit, may_take=False)
        spend = spend_by_window(accounts, slots, now)
        served = self._served.note(accounts.ledger, spend.keys(), now)
        yield from spend_gauges(accounts, {labels: spend.get(labels, {}) for labels in served}, now)
        active = active_sessions(accounts, now)
        yield from self._session_gauges(accounts, active, slots)
        yield from ledger_gauges(accounts.ledger)
        yield from self._more_gauges(accounts, active, now)

    def _session_gauges(
        self, accounts: Accounts, active: list[Session], slots: Slots
    ) -> Iterator[Sample]:
        contexts = self.contexts.latest
        # Of two sessions with one id and one project name, the latest comes last and wins.
        named = {session_labels(session, slots): session for session in reversed(active)}
        for labels, session in named.items():
            context = contexts.get(session.number, Context())
            window = context.window or accounts.prices.window(session.provider, session.model)
            yield from session_gauges(accounts, session, labels, slots, window)
            yield from context_gauges(labels, context, accounts.settings)
