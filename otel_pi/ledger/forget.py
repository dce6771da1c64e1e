"""Remove sessions, or everything before a date. Their keys stay, so they are not read back in."""

from collections.abc import Iterable

from otel_pi.accounting.facts import Fact, Report
from otel_pi.ledger import rates, relink, rollups, segments, series, settle
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.packing import hour_of, unpack_keys


def forget_sessions(ledger: Ledger, numbers: Iterable[int]) -> None:
    with ledger.writing():
        # So rare that the whole tree may as well be built again.
        relink.request(ledger, ledger.column("SELECT number FROM sessions"))
        for number in numbers:
            ledger.execute(
                "UPDATE sessions SET unsettled = 1"
                " WHERE number IN (SELECT owner FROM reports WHERE session = ?1"
                " UNION SELECT parent FROM sessions WHERE number = ?1)",
                (number,),
            )
            for table in ("segments", "spend", "activity", "reports", "timelines"):
                ledger.execute(f"DELETE FROM {table} WHERE session = ?", (number,))
            ledger.execute(
                "UPDATE sessions SET forgotten = 1, name = '', parent = NULL, claimant = NULL"
                " WHERE number = ?",
                (number,),
            )
        _finish(ledger)


def forget_before(ledger: Ledger, cutoff: int) -> None:
    with ledger.writing():
        ledger.set("forgotten_before", max(cutoff, ledger.get("forgotten_before", 0)))
        query = "SELECT DISTINCT session FROM segments WHERE first_at < ?"
        for session in ledger.column(query, cutoff):
            # An old report stays, as the base from which its run's later totals rise.
            segments.erase(ledger, session, lambda f: f.at < cutoff and type(f) is not Report)
            rollups.rebuild(ledger, session, rates.lookup(ledger))
            ledger.execute("UPDATE sessions SET unsettled = 1 WHERE number = ?", (session,))
        _finish(ledger)


def _finish(ledger: Ledger) -> None:
    settle.settle(ledger, rates.lookup(ledger))
    series.reset(ledger)


def is_forgotten(ledger: Ledger, session_id: str, cwd: str, fact: Fact) -> bool:
    """Whether a fact that a file of this session holds is meant to stay out."""
    query = "SELECT 1 FROM sessions WHERE id = ? AND cwd = ? AND forgotten"
    if fact.at < ledger.get("forgotten_before", 0) or ledger.one(query, session_id, cwd):
        return True
    query = "SELECT keys FROM seen JOIN sessions ON number = session WHERE hour = ? AND forgotten"
    return any(fact.key in unpack_keys(keys) for keys in ledger.column(query, hour_of(fact)))
