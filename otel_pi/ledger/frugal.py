"""A connection for work that is done now and then, in a process that stays."""

from otel_pi.ledger.database import WAIT_SECONDS, Ledger


def frugal_connection(path: str, wait_seconds: float = WAIT_SECONDS) -> Ledger:
    """Its cache is small. The system has the file's pages, and each thread would keep its own."""
    ledger = Ledger(path, wait_seconds)
    ledger.execute("PRAGMA cache_size = -500")
    return ledger
