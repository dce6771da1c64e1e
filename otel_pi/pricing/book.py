"""Ask each layer of prices in turn. The first that has one wins."""

import os
from collections.abc import Iterator
from importlib.util import find_spec

from otel_pi import __version__
from otel_pi.accounting.facts import identity
from otel_pi.accounting.prices import Period, RateCard, Rates
from otel_pi.pricing import vendors
from otel_pi.sessions.models import Catalog, ModelCost
from otel_pi.sessions.roots import agent_folders
from otel_pi.settings import Settings
from otel_pi.settings.prices import Price, PriceTier

USER = "your table"
PI = "Pi's catalogs"
PUBLIC = "public list"
FALLBACK = "your fallback"


class PriceBook:
    """Prices, and the context windows that Pi keeps beside them."""

    def __init__(self, settings: Settings) -> None:
        self._table = settings.pricing
        self._edition = 0
        self.refresh()

    def refresh(self) -> int:
        """Take up changes to the catalogs. The result differs whenever a price might."""
        catalog = Catalog([folder.path for folder in agent_folders()])
        bundle = find_spec("genai_prices")
        installed = os.stat(bundle.origin).st_mtime_ns if bundle and bundle.origin else 0
        edition = identity(__version__, installed, self._table, catalog.stamps())
        if edition != self._edition:
            self._edition, self.catalog = edition, catalog
        return edition

    def window(self, provider: str, model: str) -> int | None:
        return self.catalog.window(provider, model)

    def card(self, provider: str, model: str) -> RateCard | None:
        return next((card for _, card in self.layers(provider, model) if card), None)

    def layers(self, provider: str, model: str) -> Iterator[tuple[str, RateCard | None]]:
        """Each layer's answer, strongest first. Later layers cost more to ask."""
        key = self._user_key(provider, model)
        if key and (alias := self._table[key].alias):
            named_provider, slash, named_model = alias.partition("/")
            provider, model = (named_provider, named_model) if slash else ("", alias)
            key = self._user_key(provider, model)
        yield USER, self._user_card(USER, key)

        known = provider in vendors.PUBLIC_IDS or self.catalog.has_provider(provider)
        vendor = None if known else vendors.behind_proxy(provider, model)
        yield PI, self._pi_card(provider, model) or (vendor and self._pi_card(*vendor))

        if listed := (provider, model) if known else vendor:
            from otel_pi.pricing.public import public_card

            yield PUBLIC, public_card(*listed)
        else:
            yield PUBLIC, None
        yield FALLBACK, self._user_card(FALLBACK, "*")

    def _user_key(self, provider: str, model: str) -> str:
        keys = (f"{provider}/{model}", f"{provider}/*", model)
        return next((key for key in keys if key in self._table and key != "*"), "")

    def _user_card(self, source: str, key: str) -> RateCard | None:
        price = self._table.get(key)
        if price is None or price.alias:
            return None
        tiers = [_user_rates(tier, tier.above) for tier in price.tiers]
        return _card(source, key, [_user_rates(price, 0), *tiers])

    def _pi_card(self, provider: str, model: str) -> RateCard | None:
        for info in self.catalog.entries(provider, model):
            if info.cost:
                return _card(info.origin, f"{provider}/{model}", _pi_rates(info.cost))
        return None


def _card(source: str, key: str, tiers: list[Rates]) -> RateCard:
    return RateCard(source, key, (Period(tuple(sorted(tiers, key=lambda tier: tier.above))),))


def _user_rates(price: Price | PriceTier, above: int) -> Rates:
    plain, read, write = price.input or 0.0, price.cache_read, price.cache_write
    cached = plain if read is None else read, plain if write is None else write
    return Rates(plain, price.output or 0.0, *cached, above=above)


def _pi_rates(cost: ModelCost) -> list[Rates]:
    # Pi prices a one-hour cache write at twice the input rate.
    return [
        Rates(t.input, t.output, t.cache_read, t.cache_write, 2 * t.input, t.input_tokens_above)
        for t in (cost, *cost.tiers)
    ]
