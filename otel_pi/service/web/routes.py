"""What each path answers."""

import os
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from anyio import CapacityLimiter, to_thread

from otel_pi import clock
from otel_pi.errors import UserError
from otel_pi.service.health import READING, Health
from otel_pi.service.web.http import Request, Response, plain
from otel_pi.telemetry.metrics.exposition import CONTENT_TYPE, Exposition
from otel_pi.telemetry.metrics.holds import LONGEST_INTERVAL
from otel_pi.telemetry.metrics.snapshot import Collection, NotReadyError, Snapshots
from otel_pi.text import printable

SCRAPE_HEADER = "x-prometheus-scrape-timeout-seconds"
NOT_READY = plain(503, "Not ready: history is still being read.")


class Views(NamedTuple):
    snapshots: Snapshots
    freshen: Callable[[], Awaitable[None]]
    # From the present problems to the landing page.
    page: Callable[[list[str]], bytes]


class Routes:
    def __init__(self, health: Health) -> None:
        # Set once history has been read.
        self.views: Views | None = None
        self._health = health
        self._exposition = Exposition()
        # One thread for each, so that however many ask for pages, scrapes and reading go on.
        self._scrapes, self._pages = CapacityLimiter(1), CapacityLimiter(1)

    async def __call__(self, request: Request) -> Response:
        match request.path:
            case "/metrics":
                if self.views:
                    await self.views.freshen()
                return await to_thread.run_sync(self._metrics, request, limiter=self._scrapes)
            case "/-/ready":
                return plain(200, "Ready.") if self.views else NOT_READY
            case "/-/healthy":
                status = 503 if READING in self._health.problems else 200
                return plain(status, "\n".join(self._problems()) or "Healthy.")
            case "/":
                return await to_thread.run_sync(self._page, limiter=self._pages)
        return plain(404, "Not found. Metrics are at /metrics.")

    def _problems(self) -> list[str]:
        return [_without_home(problem) for problem in self._health.describe()]

    def _metrics(self, request: Request) -> Response:
        if self.views is None:
            return NOT_READY
        try:
            snapshot = self.views.snapshots.take(_collection(request))
        except NotReadyError:
            return NOT_READY
        except UserError as error:
            return plain(503, _without_home(str(error)))
        return Response(200, self._exposition.render(snapshot), CONTENT_TYPE)

    def _page(self) -> Response:
        from otel_pi.service.web.page import render_waiting_page

        try:
            page = (self.views.page if self.views else render_waiting_page)(self._problems())
        except UserError as error:
            page = render_waiting_page([_without_home(str(error))])
        return Response(200, page, "text/html; charset=utf-8")


def _without_home(message: str) -> str:
    """Others may be able to reach the listener."""
    home = os.path.expanduser("~")
    return printable(message.replace(home + os.sep, "~" + os.sep))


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
