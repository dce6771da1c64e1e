"""Judge spend against a budget. Pure: figures in, a verdict out."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from msgspec.structs import replace

from otel_pi.settings.budget import LEVELS, SCOPES, Allowance, Budget, Level, Scope
from otel_pi.text import dollars

# Ten calls of $0.10 must reach $1, whatever their sum's last bits.
PLACES = 9

Verdict = Level | Literal["ok"]


class Limit(NamedTuple):
    scope: Scope
    level: Level
    usd: float


class Breach(NamedTuple):
    limit: Limit
    spent: float
    # The next request's cost, if it is that which would cross the limit.
    estimate: float = 0.0

    @property
    def blocks(self) -> bool:
        return self.limit.level == "block"

    def __str__(self) -> str:
        scope, level, usd = self.limit
        limit = f"the {level} limit of {dollars(usd)}"
        if self.estimate:
            return (
                f"this request (about {dollars(self.estimate)}) would take {scope} spend"
                f" to {dollars(self.spent + self.estimate)}, past {limit}"
            )
        return f"{scope} spend of {dollars(self.spent)} has reached {limit}"


def limits_of(budget: Budget) -> Iterator[Limit]:
    """Those in force."""
    for scope in SCOPES if budget.enabled else ():
        if levels := getattr(budget, scope):
            for level in LEVELS:
                if (usd := getattr(levels, level)) is not False:
                    yield Limit(scope, level, usd)


def block_limits(budget: Budget) -> dict[Scope, float]:
    return {scope: usd for scope, level, usd in limits_of(budget) if level == "block"}


def with_allowances(budget: Budget, allowed: Mapping[Scope, Allowance]) -> Budget:
    raised = {
        scope: replace(levels, block=allowance.raised_to)
        for scope, allowance in allowed.items()
        if (levels := getattr(budget, scope)) and levels.block is not False
        if levels.block == allowance.limit
    }
    return replace(budget, **raised) if raised else budget


def unreachable(budget: Budget) -> Iterator[tuple[Limit, Limit]]:
    """Each limit that can have no effect, and the block limit that stops spend before it."""
    in_force = list(limits_of(budget))
    stops = [limit for limit in in_force if limit.level == "block" and budget.block.enabled]
    for limit in in_force:
        for stop in stops:
            # A session can outlast a day or a month, but a day lies within its month.
            covers = stop.scope == limit.scope or (limit.scope, stop.scope) == ("daily", "monthly")
            is_earlier = stop.usd < limit.usd or (stop.usd == limit.usd and limit.level != "block")
            if covers and is_earlier:
                yield limit, stop
                break


def breaches(budget: Budget, spent: Mapping[Scope, float], estimate: float = 0.0) -> list[Breach]:
    """The gravest first; among equals, a fact before a forecast, then the longest to lift."""
    found = []
    for limit in limits_of(budget):
        so_far = round(spent[limit.scope], PLACES)
        if so_far >= limit.usd:
            found.append(Breach(limit, so_far))
        elif limit.level == "block" and round(so_far + estimate, PLACES) > limit.usd:
            found.append(Breach(limit, so_far, estimate))
    return sorted(
        found,
        key=lambda b: (LEVELS.index(b.limit.level), not b.estimate, SCOPES.index(b.limit.scope)),
        reverse=True,
    )


def verdict_of(found: list[Breach]) -> Verdict:
    return found[0].limit.level if found else "ok"


def action_on(budget: Budget, found: list[Breach]) -> tuple[Verdict, Breach | None]:
    """What the guard does, and why. A level whose action is switched off only warns."""
    acts = {"block": budget.block.enabled, "downgrade": budget.downgrade.enabled, "warn": False}
    if breach := next((breach for breach in found if acts[breach.limit.level]), None):
        return breach.limit.level, breach
    return ("warn", found[0]) if found else ("ok", None)
