"""An OTLP receiver on loopback, for either protocol, whose answers a test can script."""

import gzip
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics_service
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace_service

from tests.kit.home import free_port

PROTOCOLS = ("http/protobuf", "grpc")


@dataclass
class Answer:
    """An HTTP status; gRPC answers with the code that corresponds to it."""

    status: int = 200
    rejected: int = 0
    headers: tuple = ()
    words: str = ""


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    failed: bool
    attributes: dict
    resource: dict
    links: list
    events: list

    @property
    def seconds(self):
        return (self.end - self.start) / 1000


def attributes(pairs):
    def plain(value):
        kind = value.WhichOneof("value")
        return (
            [*map(plain, value.array_value.values)]
            if kind == "array_value"
            else getattr(value, kind)
        )

    return {pair.key: plain(pair.value) for pair in pairs}


def spans_in(request):
    return [
        Span(
            span.name,
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            span.start_time_unix_nano // 10**6,
            span.end_time_unix_nano // 10**6,
            span.status.code == span.status.STATUS_CODE_ERROR,
            attributes(span.attributes),
            attributes(group.resource.attributes),
            [(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
            [(event.name, attributes(event.attributes)) for event in span.events],
        )
        for group in request.resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


def points_in(request, name):
    groups = request.resource_metrics
    metrics = [m for g in groups for s in g.scope_metrics for m in s.metrics if m.name == name]
    return [point for m in metrics for point in getattr(m, m.WhichOneof("data")).data_points]


class Receiver:
    def __init__(self, protocol="http/protobuf"):
        self.protocol, self.port = protocol, free_port()
        self.received, self.pushes, self.headers, self.bodies = [], [], [], []
        # From a request's spans to the answer.
        self.answer = lambda spans: Answer()
        self.answer_metrics = lambda request: Answer()
        self.stop = lambda: None
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_METRIC_EXPORT_INTERVAL": "200",
        }

    def spans(self, prefix=""):
        """Each span once, in the order in which they began."""
        unique = {(span.trace, span.id): span for span in list(self.received)}
        return sorted(
            (s for s in unique.values() if s.name.startswith(prefix)), key=lambda s: s.start
        )

    def total(self, attribute):
        return round(sum(span.attributes.get(attribute, 0) for span in self.spans()), 8)

    def points(self, name, pushes=None):
        """The data points of one metric, by default in the latest request that has any."""
        found = [
            points for push in pushes or list(self.pushes) if (points := points_in(push, name))
        ]
        return [point for points in (found if pushes else found[-1:]) for point in points]

    def last_values(self, name):
        """What a store would hold: each series' labels, with its latest value."""
        points = sorted(self.points(name, list(self.pushes)), key=lambda p: p.time_unix_nano)
        latest = {tuple(sorted(attributes(p.attributes).items())): p.as_double for p in points}
        return [(dict(labels), value) for labels, value in latest.items()]

    def sums(self, name, label):
        found = Counter()
        for labels, value in self.last_values(name):
            found[labels.get(label)] += value
        return {key: round(value, 8) for key, value in found.items()}

    def start(self):
        self.stop = self._serve_grpc() if self.protocol == "grpc" else self._serve_http()
        return self

    def _take(self, is_traces, body, headers):
        self.headers.append(headers)
        self.bodies.append(body)
        if not is_traces:
            request = metrics_service.ExportMetricsServiceRequest.FromString(body)
            answer, response = (
                self.answer_metrics(request),
                metrics_service.ExportMetricsServiceResponse(),
            )
            if answer.status != 200:
                return answer, answer.words.encode()
            self.pushes.append(request)
            if answer.rejected:
                response.partial_success.rejected_data_points = answer.rejected
                response.partial_success.error_message = answer.words
            return answer, response.SerializeToString()
        spans = spans_in(trace_service.ExportTraceServiceRequest.FromString(body))
        answer, response = self.answer(spans), trace_service.ExportTraceServiceResponse()
        if answer.status == 200:
            self.received += spans[answer.rejected :]
        if answer.rejected:
            response.partial_success.rejected_spans = answer.rejected
        return answer, response.SerializeToString()

    def _serve_http(self):
        take = self._take

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.headers["Content-Encoding"] == "gzip":
                    body = gzip.decompress(body)
                headers = {name.lower(): value for name, value in self.headers.items()}
                answer, reply = take("traces" in self.path, body, headers | {"path": self.path})
                self.send_response(answer.status)
                for header in (*answer.headers, ("Content-Length", len(reply))):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        # A sidecar that is killed in mid-request is no error here.
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return lambda: (server.shutdown(), server.server_close())

    def _serve_grpc(self):
        import grpc

        codes = {400: grpc.StatusCode.INVALID_ARGUMENT, 401: grpc.StatusCode.UNAUTHENTICATED}

        def service(name, is_traces):
            def export(body, context):
                answer, reply = self._take(is_traces, body, dict(context.invocation_metadata()))
                if answer.status != 200:
                    context.abort(
                        codes.get(answer.status, grpc.StatusCode.UNAVAILABLE), answer.words or "no"
                    )
                return reply

            methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
            return grpc.method_handlers_generic_handler(
                f"opentelemetry.proto.collector.{name}", methods
            )

        services = (
            service("trace.v1.TraceService", True),
            service("metrics.v1.MetricsService", False),
        )
        server = grpc.server(ThreadPoolExecutor(4), services)
        server.add_insecure_port(f"127.0.0.1:{self.port}")
        server.start()
        return lambda: server.stop(0).wait()
