"""The cost of all time by a few names, so that reading it takes no longer with more sessions.

The table is made when it is first asked for. From then on triggers keep it equal to `spend`, so a
ledger that never needs it pays nothing.
"""

from otel_pi.ledger.database import Ledger

# The labels of `pi_cost_usd_total`.
_KEY = "agent, project, provider, model, kind, pricing"
_TRIGGERS = ("spend_added", "spend_changed", "spend_removed", "session_renamed")


def by_names(ledger: Ledger) -> dict[tuple[str, ...], float]:
    """It needs a write transaction."""
    if not ledger.one("SELECT 1 FROM sqlite_master WHERE name = 'lifetime_costs'"):
        _create(ledger)
    rows = ledger.execute(f"SELECT {_KEY}, cost FROM lifetime_costs WHERE spend_rows")
    return {row[:-1]: row[-1] for row in rows}


def drop(ledger: Ledger) -> None:
    for trigger in _TRIGGERS:
        ledger.execute(f"DROP TRIGGER IF EXISTS {trigger}")
    ledger.execute("DROP TABLE IF EXISTS lifetime_costs")


def _create(ledger: Ledger) -> None:
    columns = f"{_KEY}, cost, spend_rows, PRIMARY KEY ({_KEY})"
    ledger.execute(f"CREATE TABLE lifetime_costs ({columns}) WITHOUT ROWID")
    ledger.execute(_added("s", "r", "spend r JOIN sessions s WHERE s.number = r.session"))
    new_row = _added("s", "new", "sessions s WHERE s.number = new.session")
    old_row = _added("s", "old", "sessions s WHERE s.number = old.session", sign=-1)
    new_names = _added("new", "r", "spend r WHERE r.session = new.number")
    old_names = _added("old", "r", "spend r WHERE r.session = old.number", sign=-1)
    events = (
        f"INSERT ON spend BEGIN {new_row};",
        f"UPDATE ON spend BEGIN {old_row}; {new_row};",
        f"DELETE ON spend BEGIN {old_row};",
        f"UPDATE OF agent, project ON sessions BEGIN {old_names}; {new_names};",
    )
    for trigger, event in zip(_TRIGGERS, events, strict=True):
        ledger.execute(f"CREATE TRIGGER {trigger} AFTER {event} END")


def _added(session: str, row: str, source: str, sign: int = 1) -> str:
    """SQL that adds rows of `spend`. The first two are names that `source` gives."""
    return f"""
        INSERT INTO lifetime_costs ({_KEY}, cost, spend_rows)
        SELECT {session}.agent, {session}.project,
            {row}.provider, {row}.model, {row}.kind, {row}.pricing, {sign} * {row}.cost, {sign}
        FROM {source} ON CONFLICT DO UPDATE
        SET cost = cost + excluded.cost, spend_rows = spend_rows + excluded.spend_rows
    """
