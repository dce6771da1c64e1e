"""Note what the end of a catch-up has to look at again; see `settle`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from otel_pi.ledger.database import Ledger, json_array


class Doubts:
    """Whose statements may now add something else than they did, within one `settle`."""

    def __init__(self) -> None:
        # By owner, the groups in doubt. Its pooled statements are, even where that names none.
        self.groups: dict[int, set[str]] = {}
        # The owners of which every group is.
        self.whole: set[int] = set()
        # By parent, when each of its spooled children that have changed started.
        self.spools: dict[int | None, list[int]] = defaultdict(list)

    def add(self, owner: int, *groups: str) -> None:
        self.groups.setdefault(owner, set()).update(groups)

    def add_whole(self, owners: Iterable[int]) -> None:
        for owner in owners:
            self.add(owner)
            self.whole.add(owner)

    def add_child(self, parent: int | None, claimant: int | None, group: str) -> None:
        """For a session in this place that has changed, or has left it."""
        if parent:
            self.add(parent)
        if claimant:
            self.add(claimant, group)


def relink(ledger: Ledger, sessions: Iterable[int | None]) -> None:
    """Something has changed that bears on these sessions' place in the tree."""
    insert = "INSERT OR IGNORE INTO relinks (session) SELECT value FROM json_each(?)"
    _note(ledger, insert, sessions)


def match(ledger: Ledger, statements: Iterable[int]) -> None:
    """The statements of these keys are new or have changed, and may name children."""
    insert = "INSERT OR IGNORE INTO new_statements (key) SELECT value FROM json_each(?)"
    _note(ledger, insert, statements)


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
    for sql, numbers in noted.items():
        _note(ledger, sql, numbers)


def _note(ledger: Ledger, sql: str, numbers: Iterable[int | None]) -> None:
    if (noted := ledger.caches.get("pending")) is None:
        ledger.execute(sql, (json_array(filter(None, numbers)),))
    else:
        noted[sql].update(filter(None, numbers))


def is_settled(ledger: Ledger) -> bool:
    with ledger.reading():
        return not ledger.one(
            "SELECT 1 FROM relinks UNION ALL SELECT 1 FROM new_statements"
            " UNION ALL SELECT 1 FROM sessions WHERE unsettled LIMIT 1"
        )
