"""The `causes` table. It is made when first needed, and renewed session by session."""

from collections.abc import Sequence

from msgspec import structs

from otel_pi.accounting.causes.analysis import CAUSE_KEY, CauseRow
from otel_pi.accounting.facts import identity
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.rollups import RollupTable

# Rows lie in this order, so summing a whole history by these needs no sorting.
MEASURE_KEY = "measure", "name", "payer", "plan"
CAUSES = RollupTable(
    "causes", CauseRow, tuple(dict.fromkeys((*MEASURE_KEY, "session", *CAUSE_KEY)))
)
_ADD = CAUSES.upsert()
_SIGNATURES = """
    SELECT session, sum(calls), total(cost), total(estimated), total(length(branch) + plan),
        (SELECT max(number) FROM segments WHERE segments.session = spend.session),
        session IN (SELECT session FROM files WHERE second_cursor IS NOT NULL)
    FROM spend WHERE {} GROUP BY session
"""


def make_tables(ledger: Ledger) -> None:
    exists = "SELECT 1 FROM sqlite_master WHERE name = 'causes'"
    if ledger.one(exists):
        return
    with ledger.writing():
        if not ledger.one(exists):
            ledger.execute(CAUSES.definition())
            ledger.execute("CREATE INDEX causes_by_session ON causes (session)")
            ledger.execute("CREATE TABLE analysed (session INTEGER PRIMARY KEY, signature INTEGER)")


def outdated(ledger: Ledger, basis: int, only: str | None) -> dict[int, int]:
    """Each such session's new signature. `only` is a JSON array of the sessions to look at."""
    among = "?1 IS NULL" if only is None else "session IN (SELECT value FROM json_each(?1))"
    query = f"SELECT session, signature FROM analysed WHERE {among}"
    stored = dict(ledger.execute(query, (only,)))
    rows = ledger.execute(_SIGNATURES.format(among), (only,))
    current = dict.fromkeys(stored, 0) | {row[0]: identity(basis, *row) for row in rows}
    return {session: now for session, now in current.items() if stored.get(session) != now}


def replace(ledger: Ledger, session: int, signature: int, rows: Sequence[CauseRow]) -> None:
    ledger.execute("DELETE FROM causes WHERE session = ?", (session,))
    # A clock that was put back gives a quarter hour's rows twice.
    ledger.execute_many(_ADD, ((session, *structs.astuple(row)) for row in rows))
    upsert = "INSERT OR REPLACE INTO analysed (session, signature) VALUES (?, ?)"
    ledger.execute(upsert, (session, signature))
