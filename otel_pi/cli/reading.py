"""What every reading command does first: open the ledger and catch up."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager

from otel_pi.cli.logs import progress, start_logging
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ingest.jobs import JobChoice, no_job
from otel_pi.ingest.memory import spare_the_collector
from otel_pi.ingest.once import current_ledger


def caught_up(
    only_roots: Sequence[str] = (), in_detail: JobChoice = no_job
) -> AbstractContextManager[Ingest]:
    start_logging()
    spare_the_collector()
    return current_ledger(only_roots, progress, with_workers=True, in_detail=in_detail)


def read_in_detail(ingest: Ingest, sessions: Collection[int] | None = None) -> None:
    """For some sessions, or for all. It is kept, so each file takes this time once."""
    from otel_pi.ingest.second_read import read_again

    with progress("Reading sessions in detail") as show:
        read_again(ingest, sessions, show)
