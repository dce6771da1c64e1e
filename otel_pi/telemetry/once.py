"""The metrics, for a process that does not serve them."""

from itertools import chain

from otel_pi import clock
from otel_pi.ingest.catch_up import Ingest
from otel_pi.telemetry.catalogue.sidecar import file_gauges
from otel_pi.telemetry.meter import Meter
from otel_pi.telemetry.snapshot import MoreGauges, Snapshot, Snapshots


def snapshot_once(ingest: Ingest, more_gauges: MoreGauges = lambda *_: ()) -> Snapshot:
    ledger, settings, window_of = ingest.ledger, ingest.settings, ingest.prices.window
    while not Meter(ledger, settings, window_of).advance(clock.now()):
        ingest.catch_up()
    snapshots = Snapshots(
        ledger, settings, window_of, lambda *given: chain(file_gauges(ingest), more_gauges(*given))
    )
    snapshots.contexts.refresh(ingest, clock.now())
    return snapshots.take()
