"""Note what the end of a catch-up has to look at again; see `settle`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from otel_pi.ledger.database import Ledger, json_array


def relink(ledger: Ledger, sessions: Iterable[int | None]) -> None:
    """Something has changed that bears on these sessions' place in the tree."""
    insert = "INSERT OR IGNORE INTO relinks (session) SELECT value FROM json_each(?)"
    _note(ledger, insert, sessions)


def unsettle(ledger: Ledger, sessions: Iterable[int | None]) -> None:
    """These sessions' facts or children have changed, and so may what their statements add."""
    among = "number IN (SELECT value FROM json_each(?))"
    _note(ledger, f"UPDATE sessions SET unsettled = 1 WHERE {among} AND NOT unsettled", sessions)


@contextmanager
def together(ledger: Ledger) -> Iterator[None]:
    """Within a transaction that stores many files, write all their notes at once, at its end."""
    noted: dict[str, set[int]] = defaultdict(set)
    ledger.caches["pending"] = noted
    yield
    del ledger.caches["pending"]
    for sql, sessions in noted.items():
        _note(ledger, sql, sessions)


def _note(ledger: Ledger, sql: str, sessions: Iterable[int | None]) -> None:
    if (noted := ledger.caches.get("pending")) is None:
        ledger.execute(sql, (json_array(filter(None, sessions)),))
    else:
        noted[sql].update(filter(None, sessions))


def is_settled(ledger: Ledger) -> bool:
    with ledger.reading():
        query = "SELECT 1 FROM relinks UNION ALL SELECT 1 FROM sessions WHERE unsettled LIMIT 1"
        return not ledger.one(query)
