"""The rates behind the ledger's estimates. Every process prices by these, so all agree."""

from collections.abc import Callable, Mapping

import msgspec

from otel_pi.accounting.prices import RateCard, Tariff, Terms
from otel_pi.ledger import meta, rollups
from otel_pi.ledger.database import Ledger

ModelName = tuple[str, str]
CardFinder = Callable[[str, str], RateCard | None]


class StoredTariff(Tariff):
    """Looks in the ledger. With `find`, in a write transaction, it adds models that are lacking."""

    def __init__(self, ledger: Ledger, find: CardFinder | None = None) -> None:
        self._ledger, self._find = ledger, find

    def card(self, provider: str, model: str) -> RateCard | None:
        cards = stored_cards(self._ledger)
        if self._find and (provider, model) not in cards:
            _store(self._ledger, (provider, model), self._find(provider, model))
        return cards.get((provider, model))

    @property
    def has_terms(self) -> bool:
        return _stored_terms(self._ledger).has_terms

    def terms(self, provider: str, model: str) -> Terms | None:
        return _stored_terms(self._ledger).terms(provider, model)


def stored_cards(ledger: Ledger) -> dict[ModelName, RateCard | None]:
    """The rates of every model that has a call whose cost is worked out."""
    if "rates" not in ledger.caches:
        ledger.caches["rates"] = {
            (provider, model): card and msgspec.json.decode(card, type=RateCard)
            for provider, model, card in ledger.execute("SELECT provider, model, card FROM rates")
        }
    cards: dict[ModelName, RateCard | None] = ledger.caches["rates"]
    return cards


def _stored_terms(ledger: Ledger) -> Tariff:
    if "terms" not in ledger.caches:
        packed = meta.read(ledger).terms
        by_key = msgspec.msgpack.decode(packed, type=dict[int, Terms]) if packed else None
        ledger.caches["terms"] = Tariff(by_key)
    found: Tariff = ledger.caches["terms"]
    return found


def reprice(ledger: Ledger, find: CardFinder, terms: Mapping[int, Terms]) -> None:
    """Look every rate up again, and redo the sums of the sessions that a change bears on."""
    sessions = _change_terms(ledger, terms)
    for model, card in list(stored_cards(ledger).items()):
        if (current := find(*model)) != card:
            _store(ledger, model, current)
            query = "SELECT DISTINCT session FROM spend WHERE provider = ? AND model = ?"
            is_overridden = bool((found := Tariff(terms).terms(*model)) and found.override)
            sessions.update(
                ledger.column(f"{query} AND (pricing != 'reported' OR ?)", *model, is_overridden)
            )
    for session in sessions:
        rollups.rebuild(ledger, session, StoredTariff(ledger, find))
    if sessions:
        with meta.changing(ledger) as values:
            values.repriced = True


def _change_terms(ledger: Ledger, terms: Mapping[int, Terms]) -> set[int]:
    """Returns the sessions whose cost that changes."""
    before, after = _stored_terms(ledger), Tariff(terms)
    with meta.changing(ledger) as values:
        stored, values.terms = values.terms, msgspec.msgpack.encode(terms) if terms else None
    if stored == values.terms:
        return set()
    ledger.caches["terms"] = after
    used = ledger.execute("SELECT DISTINCT session, payer, model FROM spend")
    return {session for session, *model in used if before.terms(*model) != after.terms(*model)}


def _store(ledger: Ledger, model: ModelName, card: RateCard | None) -> None:
    stored_cards(ledger)[model] = card
    text = card and msgspec.json.encode(card).decode()
    insert = "INSERT OR REPLACE INTO rates (provider, model, card) VALUES (?, ?, ?)"
    ledger.execute(insert, (*model, text))
