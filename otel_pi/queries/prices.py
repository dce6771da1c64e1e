"""Where each model's price comes from: the report of `otel-pi prices`."""

import json
from collections import defaultdict

from msgspec import structs

from otel_pi import clock
from otel_pi.accounting.prices import RateCard, Rates
from otel_pi.accounting.totals import Totals
from otel_pi.ledger import rates
from otel_pi.ledger.rates import ModelName
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.answers import Amount, Answer, amount, usd
from otel_pi.queries.selection import EVERYTHING, Selection
from otel_pi.queries.totals import totals_by
from otel_pi.settings import config_path


class RateList(Answer, kw_only=True):
    """USD per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float | None


class RateTier(RateList, kw_only=True):
    above: int


class PriceInForce(RateList, kw_only=True):
    source: str
    key: str
    tiers: list[RateTier]


class Layer(Answer, kw_only=True):
    layer: str
    price: PriceInForce | None


class PricedModel(Amount, kw_only=True):
    id: str
    provider: str
    model: str
    alias: str | None
    local: bool
    subscription: bool
    layers: list[Layer]
    winner: str | None
    # What the ledger's estimates were made with, which every process shares.
    price: PriceInForce | None
    reported_calls: int
    reported_usd: float
    estimated_calls: int
    unpriced_calls: int
    lines_to_add: str | None


class PricesReport(Answer, kw_only=True):
    models: list[PricedModel]
    config: str
    public_list_downloaded: str | None


def prices_report(
    accounts: Accounts, wanted: str | ModelName | None, now: int, selection: Selection = EVERYTHING
) -> PricesReport:
    """Every model used so far, or one. A name that none of them has is looked up all the same."""
    used: dict[ModelName, dict[str, Totals]] = defaultdict(dict)
    with accounts.ledger.reading():
        found = totals_by(accounts, ("provider", "model", "pricing"), selection)
        stored = dict(rates.stored_cards(accounts.ledger))
    for (provider, model, pricing), totals in found.items():
        used[provider, model][pricing] = totals
    if isinstance(wanted, str):
        provider, slash, model = wanted.partition("/")
        chosen = [(p, m) for p, m in used if wanted in (f"{p}/{m}", m)]
        chosen = chosen or [(provider, model) if slash else ("", wanted)]
    else:
        chosen = [wanted] if wanted else list(used)
    models = [_model(accounts, name, used[name], stored.get(name), now) for name in chosen]
    download = accounts.prices.download
    return PricesReport(
        models=sorted(models, key=lambda model: (-model.cost_usd, model.id)),
        config=config_path(),
        public_list_downloaded=clock.iso(download.modified_ns // 10**6) if download else None,
    )


def _model(
    accounts: Accounts, name: ModelName, used: dict[str, Totals], stored: RateCard | None, now: int
) -> PricedModel:
    book, (provider, model), joined = accounts.prices, name, "/".join(filter(None, name))
    layers = [Layer(layer=layer, price=_price(card, now)) for layer, card in book.layers(*name)]
    winner = next((layer for layer in layers if layer.price), None)
    reported, estimated, unpriced = (
        used.get(pricing, Totals()) for pricing in ("reported", "estimated", "unpriced")
    )
    renamed, is_local = book.resolve(*name)[:2], book.is_local(provider)
    needs_price = not winner and (unpriced.calls or not reported.cost)
    return PricedModel(
        **amount(reported + estimated + unpriced).fields(),
        id=joined,
        provider=provider,
        model=model,
        alias="/".join(filter(None, renamed)) if renamed != name else None,
        local=is_local,
        subscription=provider in accounts.settings.subscriptions,
        layers=layers,
        winner=winner.layer if winner else None,
        price=_price(stored, now) or (winner.price if winner else None),
        reported_calls=reported.calls,
        reported_usd=usd(reported.cost),
        estimated_calls=estimated.calls,
        unpriced_calls=unpriced.calls,
        lines_to_add=_lines(joined or "*", is_local) if needs_price else None,
    )


def _price(card: RateCard | None, now: int) -> PriceInForce | None:
    if card is None:
        return None
    base, *tiers = map(_tier, card.period(now).tiers)
    listed = {name: getattr(base, name) for name in RateList.__struct_fields__}
    return PriceInForce(**listed, source=card.source, key=card.key, tiers=tiers)


def _tier(tier: Rates) -> RateTier:
    return RateTier(**structs.asdict(tier))


def _lines(key: str, is_local: bool) -> str:
    # A remote model's lines are no TOML until they are filled in, lest they make it free.
    rate = "0" if is_local else "..."
    return (
        f"[pricing.{json.dumps(key)}]\ninput = {rate}   # USD per million tokens\noutput = {rate}"
    )
