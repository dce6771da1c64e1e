"""The metrics, for a process that does not serve them."""

from itertools import chain

from otel_pi import clock
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.second_read import read_again
from otel_pi.queries.accounts import accounts_of
from otel_pi.queries.causes import analyse
from otel_pi.queries.live import active_sessions
from otel_pi.queries.selection import EVERYTHING
from otel_pi.telemetry.metrics.catalogue.sidecar import file_gauges
from otel_pi.telemetry.metrics.meter import DetailMeter, UsageMeter
from otel_pi.telemetry.metrics.snapshot import MoreGauges, Snapshot, Snapshots


def count_all(ingest: Ingest) -> None:
    """Whoever wants to see the progress of the second read and of the causes does those first."""
    accounts = accounts_of(ingest)
    for meter in (UsageMeter(accounts), DetailMeter(accounts)):
        while not meter.advance(clock.now()):
            ingest.catch_up()
            read_again(ingest)
    analyse(accounts, EVERYTHING)


def snapshot_once(ingest: Ingest, more_gauges: MoreGauges) -> Snapshot:
    count_all(ingest)
    accounts = accounts_of(ingest)
    snapshots = Snapshots(
        lambda: accounts, lambda *given: chain(file_gauges(ingest), more_gauges(*given))
    )
    snapshots.contexts.refresh(ingest.ledger, active_sessions(accounts, clock.now()), ingest.files)
    return snapshots.take()
