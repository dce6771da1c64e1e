"""Lifetime counters of tokens, money, prompts and tools."""

from collections.abc import Sequence

from otel_pi.accounting.context.intake import read_in
from otel_pi.accounting.facts import ASSISTANT, Fact
from otel_pi.accounting.prices import CardLookup
from otel_pi.accounting.rollup import PROMPTS as PROMPT_ROWS
from otel_pi.accounting.rollup import roll_up
from otel_pi.accounting.spend import Spend
from otel_pi.ledger.sessions import Session
from otel_pi.telemetry.increments import Increments
from otel_pi.telemetry.metric import BY_MODEL, BY_PROJECT, counter

TOKENS = counter(
    "pi.tokens",
    "{token}",
    f"{BY_MODEL} kind type",
    "Tokens used. `input` leaves out cached tokens.",
)
REASONING_TOKENS = counter(
    "pi.reasoning_tokens", "{token}", BY_MODEL, "The part of the output tokens that was reasoning."
)
COST = counter(
    "pi.cost.usd",
    "{USD}",
    f"{BY_MODEL} kind pricing",
    "Cost in US dollars, as `reported` by Pi or `estimated` by otel-pi.",
)
UNPRICED_CALLS = counter(
    "pi.unpriced_calls",
    "{call}",
    BY_MODEL,
    "Calls that used tokens and had no price when first counted.",
)
INCOMPLETE_CALLS = counter(
    "pi.incomplete_calls",
    "{call}",
    BY_MODEL,
    "Calls whose usage was not recorded, or only in part.",
)
SESSIONS = counter("pi.sessions", "{session}", BY_PROJECT, "Sessions, those of subagents included.")
PROMPTS = counter("pi.prompts", "{prompt}", BY_PROJECT, "User messages.")
TURNS = counter("pi.turns", "{turn}", BY_MODEL, "Assistant messages, failed ones included.")
TOOL_CALLS = counter(
    "pi.tool_calls", "{call}", f"{BY_PROJECT} tool", "Tool calls that got a result."
)
TOOL_ERRORS = counter(
    "pi.tool_errors", "{call}", f"{BY_PROJECT} tool", "Tool calls whose result was an error."
)
NESTED_TOKENS = counter(
    "pi.tool_nested_tokens",
    "{token}",
    f"{BY_PROJECT} tool type",
    "The part of all tokens that tools reported.",
)
NESTED_COST = counter(
    "pi.tool_nested_cost.usd",
    "{USD}",
    f"{BY_PROJECT} tool",
    "The part of all cost that tools reported.",
)
SOURCE_TOKENS = counter(
    "pi.source_tokens",
    "{token}",
    f"{BY_PROJECT} kind name source",
    "Estimated tokens read in at run time. Sum by `kind`, never across it.",
)


def count_facts(
    increments: Increments, session: Session, facts: Sequence[Fact], card_for: CardLookup
) -> None:
    """The same sums as the reports', so that the two cannot disagree."""
    project, count = (session.agent, session.project), increments.count
    rollup = roll_up(facts, card_for)
    for row in rollup.spend:
        _, provider, model_name, kind, pricing, _, tool, *_ = row
        calls, incomplete, plain, output, read, write, reasoning, cost = row[-8:]
        model, spend = (*project, provider, model_name), Spend(plain, output, read, write)
        for token_type, amount in spend.by_type().items():
            count(TOKENS, (*model, kind, token_type), amount)
            if tool:
                count(NESTED_TOKENS, (*project, tool, token_type), amount)
        if pricing == "reported":
            count(COST, (*model, kind, pricing), cost)
        elif pricing == "unpriced":
            count(UNPRICED_CALLS, model, calls)
        else:
            increments.has_estimates = True
        if tool:
            count(NESTED_COST, (*project, tool), cost)
        if reasoning:
            count(REASONING_TOKENS, model, reasoning)
        if incomplete:
            count(INCOMPLETE_CALLS, model, incomplete)
        if kind == ASSISTANT:
            count(TURNS, model, calls)
    for _, tool, calls, errors in rollup.activity:
        if tool == PROMPT_ROWS:
            count(PROMPTS, project, calls)
        else:
            count(TOOL_CALLS, (*project, tool), calls)
            count(TOOL_ERRORS, (*project, tool), errors)
    for origin, tokens in read_in(facts):
        increments.count_source(SOURCE_TOKENS, project, origin, tokens)
