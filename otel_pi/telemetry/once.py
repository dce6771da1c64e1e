"""The metrics, for a process that does not serve them."""

from collections.abc import Iterator
from itertools import chain

from otel_pi import clock
from otel_pi.ingest.catch_up import Ingest
from otel_pi.telemetry import catalogue as metrics
from otel_pi.telemetry.gauges import Sample
from otel_pi.telemetry.meter import Meter
from otel_pi.telemetry.snapshot import MoreGauges, Snapshot, Snapshots


def file_gauges(ingest: Ingest) -> Iterator[Sample]:
    yield metrics.FILES, (), len(ingest.files)
    yield metrics.UNREADABLE, (), len(ingest.unreadable)


def snapshot_once(ingest: Ingest, more_gauges: MoreGauges = lambda *_: ()) -> Snapshot:
    ledger, settings, window_of = ingest.ledger, ingest.settings, ingest.prices.window
    while not Meter(ledger, settings, window_of).advance(clock.now()):
        ingest.catch_up()
    snapshots = Snapshots(
        ledger, settings, window_of, lambda *given: chain(file_gauges(ingest), more_gauges(*given))
    )
    snapshots.contexts.refresh(ingest, clock.now())
    return snapshots.take()
