"""Turn a change in what statements add into entries for a stream that is never revised.

A parent states that a subagent has cost $3, and the child's file cannot be found. The statement
adds $3, which *rises* into the stream, and a counter shows it. Then the file turns up, with calls
of $2 and $2. The statement now adds nothing: it has *fallen* by $3. The counter cannot fall, so
those $3 are *prepaid*, and the calls join the stream *netted*, as $0 and $1. It ends on $4.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from otel_pi.accounting.facts import ASSISTANT, Call, identity
from otel_pi.accounting.spend import NOTHING, Spend, total


class Rise(NamedTuple):
    statement_key: int
    call: Call


class Correction(NamedTuple):
    rises: list[Rise]
    fallen: Spend


def corrections(
    before: Mapping[int, Sequence[Call]], after: Mapping[int, Sequence[Call]]
) -> dict[int, Correction]:
    """From what each session's statements added, and add now.

    Calls are compared across sessions, since a statement moves when an older session takes it over.
    """
    old = {call.key: call.spend for calls in before.values() for call in calls}
    new = {call.key: call.spend for calls in after.values() for call in calls}
    return {
        owner: Correction(
            [rise for call in calls if (rise := _rise(call, old.get(call.key, NOTHING)))],
            total(call.spend.beyond(new.get(call.key, NOTHING)) for call in before[owner]),
        )
        for owner, calls in after.items()
    }


def _rise(call: Call, before: Spend) -> Rise | None:
    if not (more := call.spend.beyond(before)):
        return None
    risen = call.with_spend(more)
    risen.key = identity(call.key, call.spend)
    return Rise(call.key, risen)


def could_be_prepaid(call: Call, in_child: bool, in_spool: bool) -> bool:
    """Whether a statement may have included this call of the session or of one below it."""
    is_childs_reply = in_child and call.kind == ASSISTANT
    return call.derived or is_childs_reply or (in_spool and call.tool_result_key != 0)


def net(calls: Iterable[Call], prepaid: Spend) -> tuple[dict[int, Spend], Spend]:
    """By key, what is left of each call that the amount goes toward; and the rest of the amount."""
    left = {}
    for call in calls:
        if not prepaid:
            break
        left[call.key] = call.spend.beyond(prepaid)
        prepaid = prepaid.beyond(call.spend)
    return left, prepaid
