"""What each path answers."""

from html import escape

from anyio import to_thread

from otel_pi import __version__, clock
from otel_pi.errors import UserError
from otel_pi.service.health import READING, Health
from otel_pi.service.http import Request, Response, plain
from otel_pi.telemetry.exposition import CONTENT_TYPE, Exposition
from otel_pi.telemetry.holds import LONGEST_INTERVAL
from otel_pi.telemetry.snapshot import Collection, NotReadyError, Snapshots

SCRAPE_HEADER = "x-prometheus-scrape-timeout-seconds"
NOT_READY = plain(503, "Not ready: history is still being read.")


class Routes:
    def __init__(self, snapshots: Snapshots, health: Health) -> None:
        self._snapshots = snapshots
        self._health = health
        self._exposition = Exposition()

    async def __call__(self, request: Request) -> Response:
        health = self._health
        match request.path:
            case "/metrics":
                return (
                    await to_thread.run_sync(self._metrics, request) if health.ready else NOT_READY
                )
            case "/-/ready":
                return plain(200, "Ready.") if health.ready else NOT_READY
            case "/-/healthy":
                status = 503 if READING in health.problems else 200
                return plain(status, "\n".join(health.problems.values()) or "Healthy.")
            case "/":
                return self._landing_page()
        return plain(404, "Not found. Metrics are at /metrics.")

    def _metrics(self, request: Request) -> Response:
        try:
            snapshot = self._snapshots.take(_collection(request))
        except NotReadyError:
            return NOT_READY
        except UserError as error:
            return plain(503, str(error))
        return Response(200, self._exposition.render(snapshot), CONTENT_TYPE)

    def _landing_page(self) -> Response:
        problems = "".join(f"<li>{escape(text)}</li>" for text in self._health.problems.values())
        page = (
            '<!doctype html><meta charset="utf-8"><title>otel-pi</title>'
            f"<h1>otel-pi {__version__}</h1>"
            '<p><a href="metrics">Metrics</a> · <a href="-/healthy">Health</a></p>'
            f"<ul>{problems}</ul>"
        )
        return Response(200, page.encode(errors="replace"), "text/html; charset=utf-8")


def _collection(request: Request) -> Collection | None:
    """A scraper's interval is never shorter than its timeout."""
    timeout = request.headers.get(SCRAPE_HEADER)
    if timeout is None:
        return None
    try:
        interval = min(max(round(float(timeout) * clock.SECOND), 1), LONGEST_INTERVAL)
    except (ValueError, OverflowError):
        return None
    return Collection((request.client, request.headers.get("user-agent"), timeout), interval)
