"""A session's spooled children, and the calls in it that repeat them."""

from otel_pi.accounting.delegation.sources.spooled import NO_SESSION, SHELL
from otel_pi.accounting.delegation.spools import SpooledChild, as_statement, repeated_by
from otel_pi.accounting.facts import ASSISTANT, DELEGATED_KINDS, Call
from otel_pi.accounting.prices import Tariff
from otel_pi.accounting.spend import Spend
from otel_pi.clock import QUARTER
from otel_pi.ledger import rollups, segments, statements
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.packing import unpack_parent_hint
from otel_pi.ledger.withdraw import withdraw


def spools_of(ledger: Ledger, parent: int) -> list[SpooledChild]:
    rows = ledger.execute(
        "SELECT number, started, parent_hint FROM sessions WHERE parent = ? AND source = ?",
        (parent, NO_SESSION),
    )
    return [
        SpooledChild(
            started, unpack_parent_hint(parent_hint).tool_calls, _recorded_spend(ledger, child)
        )
        for child, started, parent_hint in rows.fetchall()
    ]


def _recorded_spend(ledger: Ledger, child: int) -> Spend:
    sums = ledger.execute(
        f"""
        WITH RECURSIVE below (number) AS (
            SELECT ? UNION SELECT s.number FROM below JOIN sessions s ON s.parent = below.number
            WHERE s.source NOT IN ('', ?)
        )
        SELECT {rollups.RECORDED_SPEND} FROM spend
        WHERE session IN below AND kind IN {(ASSISTANT, *DELEGATED_KINDS)}
        """,
        (child, SHELL),
    ).fetchone()
    return rollups.as_spend(sums)


def reopen_calls(ledger: Ledger, owner: int, settled: int, tariff: Tariff) -> list[Call]:
    """Turn the calls that a spool repeats into statements, to be reconciled like any other.

    Returns those that the stream's readers may have seen.
    """
    quarters = ledger.column(
        f"SELECT DISTINCT quarter FROM spend WHERE session = ?1 AND kind IN {DELEGATED_KINDS}"
        " AND NOT derived AND quarter >="
        " (SELECT min(started) / ?2 FROM sessions WHERE parent = ?1 AND source = ?3)",
        owner,
        QUARTER,
        NO_SESSION,
    )
    told_once = [
        call
        for quarter in quarters
        for segment in segments.owned(ledger, owner, quarter * QUARTER, (quarter + 1) * QUARTER)
        for call in segment.facts
        if type(call) is Call and call.tool_result_key and not call.derived
    ]
    if not told_once:
        return []
    calls = repeated_by(spools_of(ledger, owner), told_once)
    if not calls:
        return []
    statements.insert(ledger, owner, map(as_statement, calls))
    return withdraw(ledger, owner, calls, settled, tariff)
