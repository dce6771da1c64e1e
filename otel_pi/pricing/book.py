"""Ask each layer of prices in turn. The first that has one wins."""

import os
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from otel_pi import __version__
from otel_pi.accounting.facts import identity
from otel_pi.accounting.prices import RateCard, RatePeriod, Rates
from otel_pi.pricing import vendors
from otel_pi.pricing.sources import FALLBACK, PI, PUBLIC, USER, last_download
from otel_pi.sessions.models import Catalog, ModelCost
from otel_pi.sessions.roots import agent_folders
from otel_pi.settings import Settings
from otel_pi.settings.prices import Price, PriceTier


class PriceBook:
    """Prices, and the context windows that Pi keeps beside them."""

    def __init__(self, settings: Settings, first_folders: Sequence[str] = ()) -> None:
        """Catalogs in `first_folders` are asked before those of this machine's agents."""
        self._first_folders = first_folders
        self._table = settings.pricing
        self._edition = 0
        self.refresh()

    def refresh(self) -> int:
        """Take up changes to the catalogs. The result differs whenever a price might."""
        catalog = Catalog([*self._first_folders, *(folder.path for folder in agent_folders())])
        bundle = find_spec("genai_prices")
        installed = os.stat(bundle.origin).st_mtime_ns if bundle and bundle.origin else 0
        download = last_download()
        # An upgrade brings a list that is likely newer than an old download.
        listed = max(installed, download.modified_ns if download else 0)
        edition = identity(__version__, listed, self._table, catalog.stat_signatures())
        if edition != self._edition:
            self._edition, self.catalog = edition, catalog
            self.download = download if listed != installed else None
            self._cards: dict[tuple[str, str], RateCard | None] = {}
        return edition

    def window(self, provider: str, model: str) -> int | None:
        return self.catalog.window(provider, model)

    def card(self, provider: str, model: str) -> RateCard | None:
        cards = self._cards
        if (provider, model) not in cards:
            found = (card for _, card in self.layers(provider, model) if card)
            cards[provider, model] = next(found, None)
        return cards[provider, model]

    def layers(self, provider: str, model: str) -> Iterator[tuple[str, RateCard | None]]:
        """Each layer's answer, strongest first. Later layers cost more to ask."""
        yield from self._named_layers(provider, model)
        if (fallback := self._table.get("*")) and fallback.alias:
            named = self._named_layers(*_target(provider, fallback.alias))
            yield FALLBACK, next((card for _, card in named if card), None)
        else:
            yield FALLBACK, self._user_card(FALLBACK, "*")

    def resolve(self, provider: str, model: str) -> tuple[str, str, str]:
        """The provider and model after the user's aliases, and the key of their own price."""
        followed = {"*"}
        while True:
            keys = (f"{provider}/{model}", f"{provider}/*", model)
            key = next((key for key in keys if key in self._table and key not in followed), "")
            if not (key and (alias := self._table[key].alias)):
                return provider, model, key
            followed.add(key)
            provider, model = _target(provider, alias)

    def is_local(self, provider: str) -> bool:
        return vendors.is_local(provider, self.catalog.addresses(provider))

    def _named_layers(self, provider: str, model: str) -> Iterator[tuple[str, RateCard | None]]:
        *renamed, key = self.resolve(provider, model)
        # Whoever gives a local model an alias wants the other model's price.
        is_local = renamed == [provider, model] and self.is_local(provider)
        provider, model = renamed
        yield USER, self._user_card(USER, key)

        known = provider in vendors.PUBLIC_IDS or self.catalog.has_provider(provider)
        vendor = None if known or is_local else vendors.behind_proxy(model)
        yield PI, self._pi_card(provider, model, is_local) or (vendor and self._pi_card(*vendor))

        listed = (provider, model) if known else vendor
        if listed and not is_local:
            from otel_pi.pricing.public import public_card

            yield PUBLIC, public_card(*listed, self.download)
        else:
            yield PUBLIC, None

    def _user_card(self, source: str, key: str) -> RateCard | None:
        if (price := self._table.get(key)) is None:
            return None
        tiers = [_user_rates(tier, tier.above) for tier in price.tiers]
        return _card(source, key, [_user_rates(price, 0), *tiers])

    def _pi_card(self, provider: str, model: str, own_only: bool = False) -> RateCard | None:
        for info in self.catalog.entries(provider, model):
            if info.cost and not (own_only and info.origin != "models.json"):
                return pi_card(info.origin, f"{provider}/{model}", info.cost)
        return None


def pi_card(source: str, key: str, cost: ModelCost) -> RateCard:
    # Pi prices a one-hour cache write at twice the input rate.
    tiers = [
        Rates(t.input, t.output, t.cache_read, t.cache_write, 2 * t.input, t.input_tokens_above)
        for t in (cost, *cost.tiers)
    ]
    return _card(source, key, tiers)


def _target(provider: str, alias: str) -> tuple[str, str]:
    """An alias without a provider is another model of the same one."""
    named_provider, slash, model = alias.partition("/")
    return (named_provider, model) if slash else (provider, alias)


def _card(source: str, key: str, tiers: list[Rates]) -> RateCard:
    return RateCard(source, key, (RatePeriod(tuple(sorted(tiers, key=lambda tier: tier.above))),))


def _user_rates(price: Price | PriceTier, above: int) -> Rates:
    plain, read, write = price.input or 0.0, price.cache_read, price.cache_write
    cached = plain if read is None else read, plain if write is None else write
    return Rates(plain, price.output or 0.0, *cached, price.cache_write_1h, above)
