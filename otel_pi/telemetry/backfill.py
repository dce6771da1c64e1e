"""Export what happened before the sidecar ran: metrics to files, and spans over OTLP."""

from pathlib import Path

from otel_pi import clock
from otel_pi.errors import UserError
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ledger import meta, readers
from otel_pi.ledger.readers import ReaderName
from otel_pi.progress import Progress
from otel_pi.queries.accounts import accounts_of
from otel_pi.queries.selection import Period
from otel_pi.telemetry.metrics import openmetrics
from otel_pi.telemetry.metrics.history import History
from otel_pi.telemetry.metrics.once import snapshot_once
from otel_pi.telemetry.metrics.snapshot import host_label
from otel_pi.telemetry.otlp.endpoints import Endpoint, captures_content
from otel_pi.telemetry.traces.span_feed import SpanFeed
from otel_pi.text import counted


def write_metrics(
    ingest: Ingest, folder: Path, period: Period, progress: Progress
) -> dict[str, int]:
    """A file a month, as promtool reads a file once for each block. Counts their samples."""
    ledger, written = ingest.ledger, {}
    host = snapshot_once(ingest).host
    with ledger.reading():
        history = History(accounts_of(ingest), period)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for start, samples in history.months(progress):
            path = folder / f"{clock.local(start):%Y-%m}.om"
            written[str(path)] = openmetrics.write(path, samples, host)
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None
    return written


def send_spans(ingest: Ingest, endpoint: Endpoint, progress: Progress) -> int:
    """Send the runs that are too old for `serve`. Returns how many spans were accepted."""
    from otel_pi.telemetry.otlp.delivery import ExportError, SpanDelivery
    from otel_pi.telemetry.otlp.exporters import Exporter
    from otel_pi.telemetry.traces.sdk_spans import resource

    ledger, exporter = ingest.ledger, Exporter(endpoint)
    feed = SpanFeed(accounts_of(ingest), ReaderName.BACKFILL, captures_content())
    origin = resource(host_label(accounts_of(ingest)), meta.read(ledger).instance)
    delivery = SpanDelivery(feed, exporter, origin)
    try:
        while delivery.step():
            progress(
                readers.cursor(ledger, ReaderName.BACKFILL) or 0, meta.read(ledger).history_end
            )
    except ExportError as error:
        sent = counted(delivery.sent, "span")
        raise UserError(f"{error}; sent {sent}, and the next run goes on from there") from None
    finally:
        exporter.shutdown()
    return delivery.sent
