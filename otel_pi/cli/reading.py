"""What every reading command does first: open the ledger and catch up."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from otel_pi import limits
from otel_pi.cli.logs import progress, start_logging
from otel_pi.errors import UserError
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.workers import spare_the_collector
from otel_pi.ledger import meta
from otel_pi.ledger.backup import back_up_if_due
from otel_pi.ledger.database import LedgerReplacedError, LedgerUnavailableError
from otel_pi.ledger.opening import open_ledger
from otel_pi.sessions.roots import Root, parse_root
from otel_pi.settings import Settings, load_settings, state_folder

log = logging.getLogger(__name__)

SMALL_BYTES = 4 * limits.MIB


@contextmanager
def caught_up(only_roots: Sequence[str] = ()) -> Iterator[Ingest]:
    """With roots given, the ledger is a temporary one, so they never enter the user's totals."""
    start_logging()
    spare_the_collector()
    settings = load_settings()
    roots = [parse_root(text, "--root") for text in only_roots]
    for root in roots:
        if not os.path.exists(root.path):
            raise UserError(f"--root: {root.path} does not exist")
    with ExitStack() as stack:
        folder = state_folder()
        if roots:
            from tempfile import TemporaryDirectory

            folder = stack.enter_context(TemporaryDirectory(prefix="otel-pi-"))
        try:
            ingest, had_history = _read(stack, folder, settings, roots)
        except LedgerReplacedError as error:
            log.warning("%s; going on with the one that is there now", error)
            ingest, had_history = _read(stack, folder, settings, roots)
        if not ingest.files:
            log.info("found no session files in %s", ingest.places_searched())
        yield ingest
        if not roots:
            with suppress(LedgerUnavailableError):
                ingest.save_listings()
        # A new ledger holds nothing that the files do not, so its first read need not wait.
        if not roots and (had_history or sum(f.size for f in ingest.files.values()) < SMALL_BYTES):
            back_up_if_due(ingest.ledger)


def _read(
    stack: ExitStack, folder: str, settings: Settings, roots: Sequence[Root]
) -> tuple[Ingest, bool]:
    """Also says whether the ledger held anything before."""
    with progress("Upgrading the ledger") as show:
        ledger = stack.enter_context(open_ledger(folder, progress=show))
    ingest, before = Ingest(ledger, settings, roots), meta.read(ledger)
    with progress("Reading sessions") as show:
        ingest.catch_up(progress=show)
    if before.must_fill_in:
        read_in_detail(ingest)
    return ingest, bool(before.settled)


def read_in_detail(ingest: Ingest, session: int | None = None) -> None:
    """For one session, or for all. It is kept, so each file takes this time once."""
    from otel_pi.ingest.second_read import read_again

    with progress("Reading sessions in detail") as show:
        read_again(ingest, session, show)
