"""Note what the end of a catch-up has to look at again; see `settle`."""

from collections.abc import Iterable

from otel_pi.ledger.database import Ledger


def relink(ledger: Ledger, sessions: Iterable[int | None]) -> None:
    """Something has changed that bears on these sessions' place in the tree."""
    insert = "INSERT OR IGNORE INTO relinks (session) VALUES (?)"
    ledger.execute_many(insert, [(number,) for number in sessions if number])


def unsettle(ledger: Ledger, sessions: Iterable[int | None]) -> None:
    """These sessions' facts or children have changed, and so may what their statements add."""
    update = "UPDATE sessions SET unsettled = 1 WHERE number = ? AND NOT unsettled"
    ledger.execute_many(update, [(number,) for number in sessions if number])


def is_settled(ledger: Ledger) -> bool:
    with ledger.reading():
        query = "SELECT 1 FROM relinks UNION ALL SELECT 1 FROM sessions WHERE unsettled LIMIT 1"
        return not ledger.one(query)
