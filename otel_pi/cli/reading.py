"""What every reading command does first: open the ledger and catch up."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from otel_pi import limits
from otel_pi.cli.logs import progress, start_logging
from otel_pi.errors import UserError
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.workers import spare_the_collector
from otel_pi.ledger.backup import back_up_if_due
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.settle import settled_through
from otel_pi.sessions.roots import parse_root
from otel_pi.settings import load_settings, state_folder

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
        ingest = Ingest(stack.enter_context(Ledger.in_folder(folder)), settings, roots)
        had_history = bool(settled_through(ingest.ledger))
        with progress("Reading sessions") as show:
            ingest.catch_up(progress=show)
        if not ingest.files:
            log.info("found no session files in %s", ingest.places_searched())
        yield ingest
        # A new ledger holds nothing that the files do not, so its first read need not wait.
        if not roots and (had_history or sum(f.size for f in ingest.files.values()) < SMALL_BYTES):
            back_up_if_due(ingest.ledger)
