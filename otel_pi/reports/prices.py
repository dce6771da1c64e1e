"""Where each model's price comes from: the report of `otel-pi prices`."""

import json
from collections import defaultdict

import msgspec

from otel_pi import clock
from otel_pi.accounting.prices import RateCard
from otel_pi.ingest.catch_up import Ingest
from otel_pi.ledger import rates
from otel_pi.ledger.rates import Model
from otel_pi.ledger.totals import ALL_TIME, Period, Totals, totals_by
from otel_pi.reports.usage import Json, usd
from otel_pi.settings import config_path


def prices_report(
    ingest: Ingest, wanted: str | Model | None, now: int, period: Period = ALL_TIME
) -> Json:
    """Every model used so far, or one. A name that none of them has is looked up all the same."""
    used: dict[Model, dict[str, Totals]] = defaultdict(dict)
    with ingest.ledger.reading():
        found = totals_by(ingest.ledger, ("provider", "model", "pricing"), period)
        stored = dict(rates.stored_cards(ingest.ledger))
    for (provider, model, pricing), totals in found.items():
        used[provider, model][pricing] = totals
    if isinstance(wanted, str):
        provider, slash, model = wanted.partition("/")
        chosen = [pair for pair in used if wanted in ("/".join(pair), pair[1])]
        chosen = chosen or [(provider, model) if slash else ("", wanted)]
    else:
        chosen = [wanted] if wanted else list(used)
    rows = [_row(ingest, pair, used[pair], stored.get(pair), now) for pair in chosen]
    download = ingest.prices.download
    return {
        "models": sorted(
            rows, key=lambda row: (-row["reported_usd"] - row["estimated_usd"], row["id"])
        ),
        "config": config_path(),
        "public_list_downloaded": download and clock.iso(download.modified_ns // 10**6),
    }


def _row(
    ingest: Ingest, pair: Model, used: dict[str, Totals], stored: RateCard | None, now: int
) -> Json:
    book, name = ingest.prices, "/".join(filter(None, pair))
    layers = [{"layer": layer, "price": _price(card, now)} for layer, card in book.layers(*pair)]
    winner = next((layer for layer in layers if layer["price"]), None)
    reported, estimated, unpriced = (
        used.get(pricing, Totals()) for pricing in ("reported", "estimated", "unpriced")
    )
    renamed = book.resolve(*pair)[:2]
    is_local = book.is_local(pair[0])
    needs_price = not winner and (unpriced.calls or not reported.cost)
    return {
        "id": name,
        "provider": pair[0],
        "model": pair[1],
        "alias": "/".join(filter(None, renamed)) if renamed != pair else None,
        "local": is_local,
        "subscription": pair[0] in ingest.settings.subscriptions,
        "layers": layers,
        "winner": winner and winner["layer"],
        # What the ledger's estimates were made with, which every process shares.
        "price": _price(stored, now) or (winner and winner["price"]),
        "reported_calls": reported.calls,
        "reported_usd": usd(reported.cost),
        "estimated_calls": estimated.calls,
        "estimated_usd": usd(estimated.cost),
        "unpriced_calls": unpriced.calls,
        "lines_to_add": _lines(name or "*", is_local) if needs_price else None,
    }


def _price(card: RateCard | None, now: int) -> Json | None:
    if card is None:
        return None
    base, *tiers = map(msgspec.structs.asdict, card.period(now).tiers)
    del base["above"]
    return {"source": card.source, "key": card.key} | base | {"tiers": tiers}


def _lines(key: str, is_local: bool) -> str:
    # A remote model's lines are no TOML until they are filled in, lest they make it free.
    rate = "0" if is_local else "..."
    return (
        f"[pricing.{json.dumps(key)}]\ninput = {rate}   # USD per million tokens\noutput = {rate}"
    )
