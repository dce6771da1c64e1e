"""The SDK's OTLP exporters, made to tell what the receiver answered.

On their own they say only success or failure, and take a redirect or a partial rejection for a
success. Delivery must know more, in order to lose nothing and count every discard.
"""

import logging
from typing import Any, Literal, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.metrics.export import MetricsData

from otel_pi.errors import UserError
from otel_pi.telemetry.otlp.endpoints import Endpoint

# Keeps a request under gRPC's default limit of 4 MiB.
POINTS_PER_REQUEST = 4000


class ReceiverReply(NamedTuple):
    # `refused` means that the receiver will never take this very request.
    verdict: Literal["accepted", "refused", "failed"]
    cause: str = ""
    rejected_spans: int = 0
    wait_seconds: float = 0.0


_NO_ANSWER = ReceiverReply("failed", "no answer")


def probe(endpoint: Endpoint) -> ReceiverReply:
    """An empty request tries the address, TLS and credentials, and stores nothing."""
    # Splitting no points into batches would give no request.
    exporter = Exporter(endpoint, most_points=None)
    try:
        return exporter.send([] if endpoint.signal == "traces" else MetricsData([]))
    finally:
        exporter.shutdown()


class Exporter:
    def __init__(self, endpoint: Endpoint, most_points: int | None = POINTS_PER_REQUEST) -> None:
        self._most_points = most_points
        self.endpoint = endpoint
        self._reply = _NO_ANSWER
        # Their messages can quote URLs and headers, and so credentials.
        for name in ("opentelemetry.exporter.otlp", "opentelemetry.util.re", "urllib3"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            self.sdk: Any = self._grpc() if endpoint.protocol == "grpc" else self._http()
        except OSError as error:
            raise UserError(f"cannot read {error.filename}: {error.strerror}") from None

    def send(self, data: Any) -> ReceiverReply:
        """Blocks for up to the timeout. `data` is a list of spans, or `MetricsData`."""
        self._reply = _NO_ANSWER
        succeeded = self.sdk.export(data).name == "SUCCESS"
        return self._reply if succeeded or self._reply.verdict != "accepted" else _NO_ANSWER

    def shutdown(self) -> None:
        self.sdk.shutdown()

    def _http(self) -> Any:
        import requests
        from opentelemetry.exporter.otlp.proto.http import Compression
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        session = requests.Session()
        session.hooks["response"].append(self._note_http)
        options: dict[str, Any] = {
            "session": session,
            "timeout": self.endpoint.timeout_seconds,
            "compression": Compression(self.endpoint.compression),
        }
        if self.endpoint.signal == "traces":
            return OTLPSpanExporter(**options)
        return OTLPMetricExporter(**options, max_export_batch_size=self._most_points)

    def _note_http(self, response: Any, **_: object) -> None:
        from google.protobuf.message import DecodeError

        status, wait = response.status_code, response.headers.get("Retry-After", "")
        if not 200 <= status < 300:
            wait_seconds = float(wait) if wait.isascii() and wait.isdigit() else 0.0
            verdict: Literal["refused", "failed"] = "refused" if status in (400, 413) else "failed"
            self._reply = ReceiverReply(verdict, f"HTTP {status}", wait_seconds=wait_seconds)
            return
        # A login page, or the UI of a trace store, answers 200 to any path and stores nothing.
        is_html = response.headers.get("Content-Type", "").startswith("text/html")
        if is_html and response.content.lstrip().startswith(b"<"):
            self._reply = ReceiverReply(
                "failed", "it answers with a web page, and so is no OTLP receiver"
            )
            return
        try:
            self._note_answer(ExportTraceServiceResponse.FromString(response.content))
        except DecodeError:
            self._reply = ReceiverReply("accepted")

    def _note_answer(self, answer: Any) -> None:
        rejected = getattr(answer.partial_success, "rejected_spans", 0)
        self._reply = ReceiverReply("accepted", rejected_spans=rejected)

    def _grpc(self) -> Any:
        import grpc
        from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

        options: dict[str, Any] = {
            "timeout": self.endpoint.timeout_seconds,
            "compression": {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}.get(
                self.endpoint.compression, grpc.Compression.NoCompression
            ),
        }
        base: Any = OTLPSpanExporter
        if self.endpoint.signal == "metrics":
            base, options["max_export_batch_size"] = OTLPMetricExporter, self._most_points
        note = self._note_grpc

        # The exporter offers no hook for replies, so this wraps its stub. A test guards it.
        class NotingReplies(base):  # type: ignore[misc]
            def _initialize_channel_and_stub(self) -> None:
                super()._initialize_channel_and_stub()
                call = self._client.Export
                self._client.Export = lambda **request: note(call, request)

        return NotingReplies(**options)

    def _note_grpc(self, call: Any, request: dict[str, Any]) -> None:
        import grpc

        try:
            self._note_answer(call(**request))
        except grpc.RpcError as error:
            code = error.code()
            too_large = code is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in (
                error.details() or ""
            )
            refused = too_large or code is grpc.StatusCode.INVALID_ARGUMENT
            self._reply = ReceiverReply("refused" if refused else "failed", f"gRPC {code.name}")
            raise
