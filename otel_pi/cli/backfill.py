from pathlib import Path

import click

from otel_pi.cli.options import json_option, print_json

LOAD_COMMAND = "promtool tsdb create-blocks-from --max-block-duration=1458h openmetrics FILE DATA"


@click.command()
@click.option(
    "--metrics",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write past metrics here as OpenMetrics, one file a month.",
)
@click.option("--since", metavar="DATE", help="Begin the metrics with this day or time.")
@click.option(
    "--until",
    metavar="DATE",
    help="End the metrics with this day or time.  [default: before any were collected]",
)
@click.option("--no-spans", is_flag=True, help="Send no spans, though an OTLP endpoint is set.")
@json_option
def backfill(
    folder: Path | None, since: str | None, until: str | None, no_spans: bool, as_json: bool
) -> None:
    """Send past spans over OTLP, and write past metrics for Prometheus.

    Spans go to the endpoint that `serve` uses, and a second run sends none again.

    \b
    Example:
      OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 otel-pi backfill --metrics history
    """
    from otel_pi import clock
    from otel_pi.cli.logs import progress
    from otel_pi.cli.reading import caught_up, read_in_detail
    from otel_pi.errors import UserError
    from otel_pi.ledger.locks import sole
    from otel_pi.queries.dates import period_between
    from otel_pi.telemetry.backfill import send_spans, write_metrics
    from otel_pi.telemetry.metrics.history import default_end
    from otel_pi.telemetry.otlp.endpoints import endpoint_for
    from otel_pi.text import counted, printable

    endpoint = None if no_spans else endpoint_for("traces")
    if not (folder or endpoint):
        raise UserError("nothing to do: give --metrics FOLDER, or set OTEL_EXPORTER_OTLP_ENDPOINT")
    if (since or until) and not folder:
        raise UserError("--since and --until apply to metrics, and so need --metrics FOLDER")
    period = period_between(since, until)

    found: dict[str, object] = {}
    lines = []
    with caught_up() as ingest, sole("backfill", ingest.ledger.folder):
        read_in_detail(ingest)
        if folder:
            now = clock.now()
            end = min(period.until, now) if until else default_end(ingest.ledger, now)
            with progress("Writing metrics") as show:
                files = write_metrics(ingest, folder, period._replace(until=end), show)
            samples = sum(files.values())
            found |= {"files": list(files), "samples": samples, "until": clock.iso(end)}
            lines.append(
                f"Wrote {counted(samples, 'sample')} up to {clock.local(end):%Y-%m-%d %H:%M} "
                f"in {counted(len(files), 'file')} in {folder}."
            )
            if files:
                lines += ["Load each into Prometheus's data folder with:", f"  {LOAD_COMMAND}"]
        if endpoint:
            with progress("Sending spans") as show:
                found["spans"] = spans = send_spans(ingest, endpoint, show)
            lines.append(f"Sent {counted(spans, 'span')} to {endpoint.shown}.")
    if as_json:
        print_json(found)
    else:
        click.echo("\n".join(map(printable, lines)))
