"""The value of every metric at one moment, from one state of the ledger."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from otel_pi import clock
from otel_pi.accounting.timeline import WindowLookup
from otel_pi.ingest.contexts import Context
from otel_pi.ledger import series
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import METER, Labels, Series
from otel_pi.ledger.sessions import Session
from otel_pi.settings import Settings
from otel_pi.telemetry.catalogue import METRICS
from otel_pi.telemetry.catalogue.active import active_sessions, session_gauges, session_labels
from otel_pi.telemetry.catalogue.context import Contexts, as_attributed, context_gauges
from otel_pi.telemetry.catalogue.money import spend_by_window, spend_gauges
from otel_pi.telemetry.catalogue.sidecar import ledger_gauges
from otel_pi.telemetry.catalogue.usage import SOURCE_TOKENS
from otel_pi.telemetry.holds import Holds
from otel_pi.telemetry.labels import Slots
from otel_pi.telemetry.metric import Metric, Sample
from otel_pi.text import printable

# From the ledger, settings, active sessions and time, to the gauges that other parts add.
MoreGauges = Callable[[Ledger, Settings, list[Session], int], Iterable[Sample]]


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


def host_label(ledger: Ledger, settings: Settings) -> str:
    return printable(settings.host_label or ledger.get("host"))


class Snapshots:
    """Safe to use from any thread. It has a connection of its own, and only reads through it."""

    def __init__(
        self,
        ledger: Ledger,
        settings: Settings,
        window_of: WindowLookup,
        more_gauges: MoreGauges,
    ) -> None:
        self.settings = settings
        self.contexts = Contexts()
        self._ledger = ledger
        self._window_of = window_of
        self._more_gauges = more_gauges
        self._holds = Holds()
        self._lock = threading.Lock()
        # The month's start, and the label sets of `pi_spend_usd` that have been served in it.
        self._served: tuple[int, frozenset[Labels]] = (0, frozenset())
        if saved := ledger.get("served_spend"):
            self._served = msgspec.msgpack.decode(saved, type=tuple[int, frozenset[Labels]])
        self._saved = self._served

    def take(self, collection: Collection | None = None) -> Snapshot:
        ledger, now = self._ledger, clock.now()
        with self._lock, ledger.reading():
            if ledger.get(f"{METER}_cursor") is None:
                raise NotReadyError
            found: dict[Metric, dict[Labels, Series]] = defaultdict(dict)
            for metric in METRICS:
                if metric.kind != "gauge":
                    found[metric] = series.load(ledger, metric.name)
            if collection:
                self._holds.begin(ledger, *collection, now)
                self._hold_new_series(found, now)
            by_source = found[SOURCE_TOKENS]
            found[SOURCE_TOKENS] = as_attributed(by_source, self.settings)
            for metric, labels, value in self._gauges(now):
                found[metric][labels] = Series(value)
            since = ledger.get("counting_since")
            return Snapshot(host_label(ledger, self.settings), since, now, found)

    def save(self, ledger: Ledger) -> None:
        """Store what has been served, through a connection that may write."""
        self._holds.save(ledger)
        if (served := self._served) != self._saved:
            ledger.set("served_spend", msgspec.msgpack.encode(served))
            self._saved = served

    def _hold_new_series(self, found: dict[Metric, dict[Labels, Series]], now: int) -> None:
        for metric, stored in found.items():
            for labels, value in stored.items():
                if self._holds.is_held((metric.name, labels), value, now):
                    stored[labels] = Series(0.0, value.buckets and [0] * len(value.buckets))

    def _gauges(self, now: int) -> Iterator[Sample]:
        ledger, settings = self._ledger, self.settings
        slots = Slots(ledger, settings.label_limit, may_take=False)
        spend = spend_by_window(ledger, settings, slots, now)
        # Spend that moves to other labels must leave a 0 behind, or its last value would count too.
        month, served = self._served
        served = served if month == clock.month_of(now)[0] else frozenset()
        self._served = clock.month_of(now)[0], served.union(spend)
        yield from spend_gauges({labels: {} for labels in served} | spend, now)
        active = active_sessions(ledger, settings, now)
        yield from self._session_gauges(active, slots)
        yield from ledger_gauges(ledger)
        yield from self._more_gauges(ledger, settings, active, now)

    def _session_gauges(self, active: list[Session], slots: Slots) -> Iterator[Sample]:
        contexts = self.contexts.latest
        # Of two sessions with one id and one project name, the latest comes last and wins.
        named = {session_labels(session, slots): session for session in reversed(active)}
        for labels, session in named.items():
            context = contexts.get(session.number, Context())
            window = context.window or self._window_of(session.provider, session.model)
            yield from session_gauges(self._ledger, session, labels, slots, window)
            yield from context_gauges(labels, context, self.settings)
