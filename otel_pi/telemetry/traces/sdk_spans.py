"""Make SDK spans with our own ids and times, by the SDK's public route."""

from collections.abc import Iterable

from opentelemetry import trace as api
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from otel_pi import __version__
from otel_pi.accounting.steps import trace_id
from otel_pi.errors import UserError
from otel_pi.telemetry.metrics.producer import NANOS_PER_MILLI
from otel_pi.telemetry.traces.spans import SpanRecord

_SAMPLED = api.TraceFlags(api.TraceFlags.SAMPLED)


def resource(host: str, instance: str) -> Resource:
    """The instance id is the ledger's, so that a restart does not split pushed series."""
    ours = {
        "service.name": "otel-pi",
        "service.version": __version__,
        "service.instance.id": instance,
        "host.name": host,
    }
    return Resource.create(ours).merge(OTELResourceDetector().detect())


class _Factory(IdGenerator, SpanProcessor):
    def __init__(self) -> None:
        self.next_ids = (0, 0)
        self.ended: list[ReadableSpan] = []

    def generate_trace_id(self) -> int:
        return self.next_ids[0]

    def generate_span_id(self) -> int:
        return self.next_ids[1]

    def on_end(self, span: ReadableSpan) -> None:
        self.ended.append(span)


def _context(trace: int, span: int) -> api.SpanContext:
    return api.SpanContext(trace, span, is_remote=False, trace_flags=_SAMPLED)


class SpanMaker:
    def __init__(self, resource: Resource) -> None:
        self._factory = _Factory()
        try:
            provider = TracerProvider(ALWAYS_ON, resource, False, id_generator=self._factory)
        except ValueError as error:
            # It names the `OTEL_*_LIMIT` variable at fault.
            raise UserError(str(error)) from None
        provider.add_span_processor(self._factory)
        self._tracer = provider.get_tracer("otel-pi", __version__)

    def make(self, records: Iterable[SpanRecord]) -> list[ReadableSpan]:
        self._factory.ended = []
        for record in records:
            step, trace = record.step, trace_id(record.step.trace.key)
            self._factory.next_ids = trace, step.id
            parent = Context()
            if step.parent:
                above = api.NonRecordingSpan(_context(trace, step.parent))
                parent = api.set_span_in_context(above, parent)
            span = self._tracer.start_span(
                record.name,
                parent,
                api.SpanKind.CLIENT if record.is_client else api.SpanKind.INTERNAL,
                record.attributes,
                [api.Link(_context(trace_id(key), other)) for key, other in record.links],
                step.start * NANOS_PER_MILLI,
            )
            for name, at, attributes in record.events:
                span.add_event(name, attributes, at * NANOS_PER_MILLI)
            if record.error:
                span.set_status(api.StatusCode.ERROR)
            span.end(max(step.start, step.end) * NANOS_PER_MILLI)
        return self._factory.ended
