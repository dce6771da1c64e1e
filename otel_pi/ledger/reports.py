"""Reports of delegated work, indexed for reconciling."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from otel_pi.accounting.delegation import marks
from otel_pi.accounting.facts import Report
from otel_pi.ledger import relink
from otel_pi.ledger.database import Ledger

_decode_report = msgspec.msgpack.Decoder(Report).decode


class Lead(NamedTuple):
    """A report that names something outside the roots."""

    session: int
    agent: str
    source: str
    follow: str
    key: int


def insert(ledger: Ledger, session: int, found: Iterable[Report]) -> None:
    """Enough for reports that claim no file. Others may turn out to belong to another owner."""
    pack = msgspec.msgpack.encode
    ledger.execute_many(
        # A report that an older session takes over keeps its old owner until the next relink.
        "INSERT INTO reports VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?2, ?) ON CONFLICT DO"
        " UPDATE SET session = ?2, group_name = ?5, claim = ?6, follow = ?7, report = ?10",
        [
            (r.key, session, r.at, r.source, r.group, r.claim, r.follow, r.subagent, r.via, pack(r))
            for r in found
        ],
    )


def add(ledger: Ledger, session: int, found: Iterable[Report]) -> None:
    insert(ledger, session, found)
    ledger.execute("UPDATE sessions SET unsettled = 1 WHERE number = ?", (session,))
    relink.request(ledger, [session])


def leads(ledger: Ledger, since: int) -> list[Lead]:
    """The first report that named each thing, if any named it from `since` on."""
    # With min(), SQLite takes the other columns from the row that has the minimum.
    rows = ledger.execute(
        "SELECT session, agent, reports.source, follow, key, min(at)"
        " FROM reports JOIN sessions ON number = session"
        " WHERE follow != '' AND at >= ? GROUP BY reports.source, follow",
        (since,),
    )
    return [Lead._make(row[:-1]) for row in rows]


def get(ledger: Ledger, key: int) -> Report | None:
    packed = ledger.one("SELECT report FROM reports WHERE key = ?", key)
    return _decode_report(packed) if packed else None


def groups_of(ledger: Ledger, owner: int) -> dict[str, list[Report]]:
    groups: dict[str, list[Report]] = defaultdict(list)
    query = "SELECT coalesce(merged_group, group_name), report FROM reports WHERE owner = ?"
    for group, packed in ledger.execute(query, (owner,)):
        report = _decode_report(packed)
        # Merged groups may use one name for different runs, unless they are names of one file.
        if not marks.names_a_place(report.group):
            report.run = f"{report.group}\n{report.run}"
        groups[group].append(report)
    return groups
