"""The rates behind the ledger's estimates. Every process prices by these, so all agree."""

import msgspec

from otel_pi.accounting.prices import CardLookup, RateCard
from otel_pi.ledger import meta, rollups
from otel_pi.ledger.database import Ledger

ModelName = tuple[str, str]


def stored_cards(ledger: Ledger) -> dict[ModelName, RateCard | None]:
    """The rates of every model that has a call without a recorded cost."""
    if "rates" not in ledger.caches:
        ledger.caches["rates"] = {
            (provider, model): card and msgspec.json.decode(card, type=RateCard)
            for provider, model, card in ledger.execute("SELECT provider, model, card FROM rates")
        }
    cards: dict[ModelName, RateCard | None] = ledger.caches["rates"]
    return cards


def lookup(ledger: Ledger, find: CardLookup | None = None) -> CardLookup:
    """Look in the ledger. With `find`, in a write transaction, add models that it lacks."""

    def card_for(provider: str, model: str) -> RateCard | None:
        cards = stored_cards(ledger)
        if find and (provider, model) not in cards:
            _store(ledger, (provider, model), find(provider, model))
        return cards.get((provider, model))

    return card_for


def reprice(ledger: Ledger, find: CardLookup) -> None:
    """Look every rate up again, and redo the estimates of those that changed."""
    sessions: set[int] = set()
    for model, card in list(stored_cards(ledger).items()):
        if (current := find(*model)) != card:
            _store(ledger, model, current)
            sessions.update(
                ledger.column(
                    "SELECT DISTINCT session FROM spend"
                    " WHERE provider = ? AND model = ? AND pricing != 'reported'",
                    *model,
                )
            )
    for session in sessions:
        rollups.rebuild(ledger, session, lookup(ledger))
    if sessions:
        with meta.changing(ledger) as values:
            values.repriced = True


def _store(ledger: Ledger, model: ModelName, card: RateCard | None) -> None:
    stored_cards(ledger)[model] = card
    text = card and msgspec.json.encode(card).decode()
    insert = "INSERT OR REPLACE INTO rates (provider, model, card) VALUES (?, ?, ?)"
    ledger.execute(insert, (*model, text))
