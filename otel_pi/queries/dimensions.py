"""Every dimension, declared once. Each can then be grouped by and filtered on, in any query."""

from typing import Literal, NamedTuple

from otel_pi.accounting.facts import DELEGATED_KINDS


class Dimension(NamedTuple):
    # Over `r`, a row of `spend`, and `s`, its session. An empty value is an unknown one.
    sql: str
    # What it tells apart. Prompts and tool calls have a time and a session, but are no calls.
    of: Literal["time", "session", "call"]
    # Whether `report --by` offers it.
    is_offered: bool = True


_LOCAL = "r.quarter * 900, 'unixepoch', 'localtime'"
IS_DELEGATED = f"(s.parent IS NOT NULL OR r.kind IN {DELEGATED_KINDS})"
IS_SUBSCRIBED = (
    "iif(:subscriptions IS NULL, r.plan, r.payer IN (SELECT value FROM json_each(:subscriptions)))"
)

DIMENSIONS = {
    "day": Dimension(f"date({_LOCAL})", "time"),
    "week": Dimension(f"date({_LOCAL}, '-6 days', 'weekday 1')", "time"),
    "month": Dimension(f"strftime('%Y-%m', {_LOCAL})", "time"),
    "project": Dimension("s.project", "session"),
    "model": Dimension("r.model", "call"),
    "provider": Dimension("r.provider", "call"),
    "agent": Dimension("s.agent", "session"),
    "branch": Dimension("r.branch", "call"),
    "billing": Dimension(f"iif({IS_SUBSCRIBED}, 'subscription', 'metered')", "call"),
    "kind": Dimension("r.kind", "call"),
    "tool": Dimension("r.tool", "call"),
    # A root's number, which stands for its whole tree.
    "session": Dimension("s.root", "session"),
    "member": Dimension("r.session", "session", is_offered=False),
    "quarter": Dimension("r.quarter", "time", is_offered=False),
    "pricing": Dimension("r.pricing", "call", is_offered=False),
    "work": Dimension(f"iif({IS_DELEGATED}, 'delegated', 'direct')", "call", is_offered=False),
}
