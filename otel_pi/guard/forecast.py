"""What the next request will cost, and which model would cost less. Pure."""

from collections.abc import Callable, Sequence
from statistics import fmean

from otel_pi.accounting.facts import Call
from otel_pi.accounting.prices import RateCard
from otel_pi.accounting.timeline import RESERVE_TOKENS
from otel_pi.guard.protocol import PiModel, Question
from otel_pi.settings.budget import Downgrading


def next_request(asked: Question, first_output: int, now: int) -> Call:
    """The request as it will look if it is like the last ones."""
    prompt = round(asked.prompt_tokens or 0)
    if asked.kind == "warming":
        return Call(0, now, 0, output=1, cache_read=prompt)
    output = fmean(reply.output for reply in asked.recent) if asked.recent else first_output
    if asked.model and asked.model.max_tokens:
        output = min(output, asked.model.max_tokens)
    call = Call(0, now, 0, input=prompt, output=round(output))
    last = next(iter(asked.recent), None)
    # A summary has a prompt of its own, and another model a cache of its own.
    if last and asked.kind == "request" and asked.model and last.model == asked.model.id:
        whole = last.input + last.cache_read + last.cache_write or 1
        call.cache_read = round(prompt * last.cache_read / whole)
        call.cache_write = min(round(prompt * last.cache_write / whole), prompt - call.cache_read)
        call.input -= call.cache_read + call.cache_write
    return call


def cheaper_model(
    current: PiModel,
    available: Sequence[PiModel],
    request: Call,
    wanted: Downgrading,
    card_of: Callable[[PiModel], RateCard | None],
    subscriptions: Sequence[str],
) -> PiModel | None:
    """The target of a downgrade. Another provider's only if the user named that provider."""

    def cost(model: PiModel) -> float | None:
        card = card_of(model)
        return card.estimate(request) if card else None

    def bill(model: PiModel) -> float | None:
        return 0.0 if model.provider in subscriptions else cost(model)

    # With less room than its reserve, Pi would compact at once.
    needed = request.spend.prompt + RESERVE_TOKENS
    allowed = [current.provider, *wanted.prefer_providers]
    named = [m for m in available if m.name == wanted.model]
    named = named or [
        m for p in allowed for m in available if (m.provider, m.id) == (p, wanted.model)
    ]
    ceiling = bill(current)
    for model in named:
        if model.name == current.name:
            return None
        if (model.context_window or 0) >= needed and (
            ceiling is None or (bill(model) or 0) <= ceiling
        ):
            return model
    for providers in (wanted.prefer_providers, [current.provider]):
        offers = [
            ((price, cost(model) or 0, model.name), model)
            for model in available
            if model.provider in providers and (model.context_window or 0) >= needed
            if (price := bill(model)) is not None
            # Nothing is known to be cheaper than a model without a price, but a preference stands.
            if (providers is wanted.prefer_providers if ceiling is None else price < ceiling)
        ]
        if offers:
            return min(offers, key=lambda offer: offer[0])[1]
    return None
