"""An ingest for a process that outlives its ledger's file, which may be deleted or restored."""

from collections.abc import Callable

from otel_pi.ingest.catch_up import Ingest
from otel_pi.ledger.database import LedgerReplacedError
from otel_pi.ledger.opening import open_ledger
from otel_pi.settings import Settings, state_folder

# Past this, a verdict goes by what the ledger holds, and by the session's own file.
LOCK_WAIT_SECONDS = 1.0


class LastingIngest:
    """For one thread."""

    def __init__(self, tell: Callable[[str], None] = lambda _: None) -> None:
        # None while the ledger cannot be opened.
        self.current: Ingest | None = None
        self._tell = tell

    def run(self, settings: Settings, work: Callable[[Ingest], None]) -> None:
        """If the ledger turns out to be replaced, the work is done again in the new one."""
        try:
            work(self._opened(settings))
        except LedgerReplacedError as error:
            self.current = None
            self._tell(f"{error}; counting in the one there now.")
            work(self._opened(settings))

    def _opened(self, settings: Settings) -> Ingest:
        if self.current is None:
            self.current = Ingest(open_ledger(state_folder(), LOCK_WAIT_SECONDS), settings)
        return self.current
