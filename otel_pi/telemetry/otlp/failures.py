"""Count a request that a receiver did not take, and say why."""

from otel_pi.ledger import series
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import Series
from otel_pi.telemetry.metrics.catalogue.sidecar import EXPORT_FAILURES
from otel_pi.telemetry.otlp.exporters import Exporter, ReceiverReply


class ExportError(Exception):
    def __init__(self, exporter: Exporter, reply: ReceiverReply) -> None:
        endpoint, cause = exporter.endpoint, ": ".join(filter(None, (reply.cause, reply.words)))
        super().__init__(f"cannot push {endpoint.signal} to {endpoint.shown}: {cause}")
        self.wait_seconds = reply.wait_seconds


class RejectionError(ExportError):
    """The receiver has turned down some or all of the metrics, and sending them again is no use."""


def count_failure(ledger: Ledger, exporter: Exporter) -> None:
    with ledger.writing():
        series.add(ledger, {(EXPORT_FAILURES, (exporter.endpoint.signal,)): Series(1)})


def counted_failure(ledger: Ledger, exporter: Exporter, reply: ReceiverReply) -> ExportError:
    """For a request that has to be sent again."""
    count_failure(ledger, exporter)
    return ExportError(exporter, reply)
