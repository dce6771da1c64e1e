"""What statements name outside the roots."""

from collections.abc import Container
from typing import NamedTuple

from otel_pi.ledger.database import Ledger, among

# So many subagents may be running at once. Older ones' files wait for the next full scan.
LATEST_FOLLOWED = 32
_LATEST = f"""follow IN (
    SELECT follow FROM new_statements CROSS JOIN statements USING (key)
    UNION SELECT * FROM (
        SELECT follow FROM statements WHERE follow != '' ORDER BY at DESC LIMIT {LATEST_FOLLOWED}
    )
)"""


class ExternalFile(NamedTuple):
    """Something outside the roots, and the statement that names it."""

    session: int
    agent: str
    source: str
    follow: str
    key: int


def external_files(ledger: Ledger, since: int, found: Container[str]) -> list[ExternalFile]:
    """The first statement that named each thing, but for the paths that are found already.

    With `since`, of the things named from then on only the latest, and those that were just read.
    """
    query = "SELECT key, follow FROM statements WHERE follow != '' AND at >= ?"
    named = ledger.execute(f"{query} AND {_LATEST}" if since else query, (since,))
    chosen, keys = among("key", [key for key, follow in named if follow not in found])
    # With min(), SQLite takes the other columns from the row that has the minimum.
    rows = ledger.execute(
        "SELECT min(at), session, agent, statements.source, follow, key"
        " FROM statements JOIN sessions ON number = session"
        f" WHERE {chosen} GROUP BY statements.source, follow",
        keys,
    )
    return [ExternalFile(*first) for _, *first in rows]
