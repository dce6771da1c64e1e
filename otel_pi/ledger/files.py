"""Which files have been read, and how far."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from otel_pi.ledger.database import Ledger
from otel_pi.sessions.decode import Flaw


class KnownFile(NamedTuple):
    stamp: int
    cursor: bytes | None


def stamps(ledger: Ledger) -> dict[str, int]:
    return {os.fsdecode(p): stamp for p, stamp in ledger.execute("SELECT path, stamp FROM files")}


def known(ledger: Ledger, path: str) -> KnownFile | None:
    query = "SELECT stamp, cursor FROM files WHERE path = ?"
    row = ledger.execute(query, (os.fsencode(path),)).fetchone()
    return KnownFile(*row) if row else None


def save(
    ledger: Ledger, path: str, session: int | None, stamp: int, cursor: bytes | None
) -> list[int | None]:
    """Record a read. If the path now stands for another session, return that and the one before."""
    row, before = (os.fsencode(path), session, stamp, cursor), None
    if not ledger.execute("INSERT OR IGNORE INTO files VALUES (NULL, ?, ?, ?, ?)", row).rowcount:
        before = session_at(ledger, path)
        ledger.execute(
            "UPDATE files SET session = ?2, stamp = ?3, cursor = ?4 WHERE path = ?1", row
        )
    return [] if before == session else [before, session]


def note_flaws(ledger: Ledger, path: str, flaws: Iterable[Flaw]) -> list[Flaw]:
    """Count skipped lines, and return those that were not counted before."""
    insert = "INSERT OR IGNORE INTO skips SELECT ?, number, ? FROM files WHERE path = ?"
    return [
        flaw
        for flaw in flaws
        if ledger.execute(insert, (flaw.reason, flaw.offset, os.fsencode(path))).rowcount
    ]


def skipped_lines(ledger: Ledger) -> dict[str, int]:
    return dict(ledger.execute("SELECT reason, count(*) FROM skips GROUP BY reason"))


def skipped_between(ledger: Ledger, since: int, until: int) -> dict[str, int]:
    """Those of the sessions that were going on in a period, and of files that are still unread."""
    rows = ledger.execute(
        "SELECT reason, count(*) FROM skips JOIN files ON files.number = file"
        " LEFT JOIN sessions ON sessions.number = session WHERE iif("
        "   reason = 'no_header', session IS NULL, NOT forgotten AND active_at >= ? AND started < ?"
        " ) GROUP BY reason",
        (since, until),
    )
    return dict(rows)


def paths_of(ledger: Ledger, session: int) -> list[str]:
    query = "SELECT path FROM files WHERE session = ? ORDER BY number"
    return [os.fsdecode(path) for path in ledger.column(query, session)]


def session_at(ledger: Ledger, path: str) -> int | None:
    session: int | None = ledger.one("SELECT session FROM files WHERE path = ?", os.fsencode(path))
    return session


def adopt(ledger: Ledger, path: str, agent: str) -> None:
    ledger.execute("INSERT OR IGNORE INTO adopted VALUES (?, ?)", (os.fsencode(path), agent))


def adopted(ledger: Ledger) -> list[tuple[str, str]]:
    return [(os.fsdecode(path), agent) for path, agent in ledger.execute("SELECT * FROM adopted")]


def damaged(ledger: Ledger, most: int) -> list[tuple[str, str, int, int]]:
    """Path, reason, count and first offset of skipped lines, the worst files first."""
    rows = ledger.execute(
        "SELECT path, reason, count(*), min(offset) FROM skips JOIN files ON number = file"
        " GROUP BY file, reason ORDER BY 3 DESC LIMIT ?",
        (most,),
    )
    return [(os.fsdecode(path), reason, count, offset) for path, reason, count, offset in rows]
