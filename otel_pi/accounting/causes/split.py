"""Split a call's cost among its four types of tokens."""

from collections.abc import Callable
from typing import NamedTuple

from otel_pi.accounting.facts import DELEGATED_KINDS, Call
from otel_pi.accounting.prices import RateCard, Rates, Tariff, price

CardLookup = Callable[[str, str], RateCard | None]

# The proportions that most makers keep to, for a model of which nothing else is known.
_USUAL = Rates(input=1, output=5, cache_read=0.1, cache_write=1.25, cache_write_1h=2)


class Split(NamedTuple):
    cost: float
    # USD for one token of each type. Times the call's tokens, they add up to its cost.
    input: float
    output: float
    cache_read: float
    cache_write: float
    # The file itself gives the cost and its proportions.
    is_measured: bool

    def by_type(self, call: Call) -> dict[str, float]:
        return {kind: count * getattr(self, kind) for kind, count in call.spend.by_type().items()}

    def full_rate(self, call: Call) -> float:
        """For a token of the prompt that was not read from the cache."""
        if not (tokens := call.input + call.cache_write):
            return self.input
        return (call.input * self.input + call.cache_write * self.cache_write) / tokens

    def cost_of_miss(self, call: Call, missed: int) -> float:
        """What these tokens cost beyond reading them from the cache."""
        missed = min(missed, call.input + call.cache_write)
        return missed * max(self.full_rate(call) - self.cache_read, 0.0)


class Splitter:
    def __init__(self, tariff: Tariff, card_of: CardLookup) -> None:
        self.tariff, self._card_of = tariff, card_of

    def split(self, call: Call) -> Split:
        pricing, cost = price(call, self.tariff)
        if not cost:
            return Split(0.0, 0.0, 0.0, 0.0, 0.0, True)
        recorded = call.detail.rates if call.detail and pricing == "reported" else None
        counts = call.input, call.output, call.cache_read, call.cache_write
        rates = self._rates(call, recorded or (None,) * 4, pricing == "estimated")
        if not (weight := sum(count * rate for count, rate in zip(counts, rates, strict=True))):
            rates, weight = [1.0] * 4, sum(counts)
        plain, output, read, write = (rate * cost / (weight or 1) for rate in rates)
        return Split(cost, plain, output, read, write, recorded is not None)

    def cost_of_miss(self, call: Call) -> float:
        miss = call.detail and call.detail.miss
        return self.split(call).cost_of_miss(call, miss.tokens) if miss else 0.0

    def _rates(
        self, call: Call, recorded: tuple[float | None, ...], is_estimated: bool
    ) -> list[float]:
        """Those that were recorded, and in their proportion the model's others."""
        if None not in recorded:
            return [rate or 0.0 for rate in recorded]
        card = (self.tariff.card if is_estimated else self._card_of)(call.provider, call.model)
        size = 0 if call.kind in DELEGATED_KINDS else call.spend.prompt
        listed = card.rates(call.at, size) if card else _USUAL
        long_share = min(call.cache_write_1h / call.cache_write, 1) if call.cache_write else 0
        long_rate = listed.cache_write if listed.cache_write_1h is None else listed.cache_write_1h
        write = listed.cache_write * (1 - long_share) + long_rate * long_share
        pairs = list(
            zip(recorded, (listed.input, listed.output, listed.cache_read, write), strict=True)
        )
        scale = next((own / known for own, known in pairs if own and known), 1.0)
        return [known * scale if own is None else own for own, known in pairs]
