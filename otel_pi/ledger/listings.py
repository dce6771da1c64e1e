"""What has been looked up in the public price list, for one edition of the prices."""

from collections.abc import Mapping

import msgspec

from otel_pi.accounting.prices import Listing
from otel_pi.ledger.database import Ledger, insert_into


def load(ledger: Ledger, edition: int) -> dict[tuple[str, str], Listing]:
    with ledger.reading():
        query = "SELECT provider, model, listing FROM listings WHERE edition = ?"
        rows = ledger.execute(query, (edition,))
        return {(p, model): msgspec.json.decode(text, type=Listing) for p, model, text in rows}


def save(ledger: Ledger, edition: int, found: Mapping[tuple[str, str], Listing]) -> None:
    insert = insert_into("listings", ("edition", "provider", "model", "listing"))
    rows = [(edition, *name, msgspec.json.encode(one).decode()) for name, one in found.items()]
    with ledger.writing():
        ledger.execute("DELETE FROM listings WHERE edition != ?", (edition,))
        ledger.execute_many(f"{insert} ON CONFLICT DO NOTHING", rows)
