"""Take up a changed config file or price list at once, however far apart rescans are."""

from otel_pi.ingest.catch_up import Progress
from otel_pi.pricing.book import download_path
from otel_pi.replace import stamp_of
from otel_pi.service.tail import Tail
from otel_pi.settings import config_path


class WatchfulTail(Tail):
    _stamps: object = None

    async def _pass(self, hints: set[str], progress: Progress | None = None) -> None:
        stamps = stamp_of(config_path()), stamp_of(download_path())
        if stamps != self._stamps:
            self._stamps, self._rescan_at = stamps, 0.0
        await super()._pass(hints, progress)
