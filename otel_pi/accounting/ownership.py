"""Which session a fact belongs to, when several files hold it.

A session spends $5, and its fork copies that call and spends $1 more. Read in that order, the
fork's copy is a repeat and adds nothing. Read the other way round, the fork owns $6 until the
original turns up and, being older, takes its $5 over. Either way it ends as $5 and $1.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import structs

from otel_pi.accounting.facts import Fact, Statement


class Seniority(NamedTuple):
    """The lowest owns a fact. Past the header's time, the fields only make the order certain."""

    started: int
    names_a_parent: bool
    id: str
    cwd: str


class Holder(NamedTuple):
    """A session that has some of the keys being read."""

    seniority: Seniority
    keys: Collection[int]


class Placement(NamedTuple):
    # Never seen before.
    new: list[Fact]
    # By the number of the younger session that has to give them up.
    taken_over: dict[int, list[Fact]]


def are_mere_copies(count: int, reader: Seniority, holders: Collection[Holder]) -> bool:
    """Whether `count` facts all stay where they are, which can be told without looking at them."""
    kept = (holder.keys for holder in holders if holder.seniority <= reader)
    return len(set[int]().union(*kept)) == count


def place(facts: list[Fact], reader: Seniority, holders: Mapping[int, Holder]) -> Placement:
    repeated = set[int]().union(*(holder.keys for holder in holders.values()))
    return Placement(
        [fact for fact in facts if fact.key not in repeated],
        {
            session: [fact for fact in facts if fact.key in holder.keys]
            for session, holder in holders.items()
            if reader < holder.seniority
        },
    )


def after_forgetting(fact: Fact, cutoff: int) -> Fact | None:
    """What is kept of a fact once all before `cutoff` is forgotten.

    An old statement stays, without its names: its run's later totals count from its figures.
    """
    if fact.at >= cutoff:
        return fact
    return without_names(fact) if type(fact) is Statement else None


def remembered(facts: Iterable[Fact], cutoff: int) -> Iterator[Fact]:
    return filter(None, (after_forgetting(fact, cutoff) for fact in facts))


def without_names(statement: Statement) -> Statement:
    return structs.replace(
        statement, provider="", model="", tool="", subagent="", branch="", payer=""
    )
