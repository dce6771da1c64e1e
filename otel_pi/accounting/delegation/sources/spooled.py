"""Our own record of a `--no-session` run, which `guard.spool` writes.

It names its parent, and holds the facts that were read from results whose details it leaves out.
"""

import msgspec

from otel_pi.accounting.delegation import values
from otel_pi.accounting.delegation.source import Marker, Notice, Source
from otel_pi.accounting.delegation.values import Json
from otel_pi.accounting.facts import Call, Fact, Report

ENTRY = "otel-pi-spool"
# Started by an extension, which may report its cost as well.
NO_SESSION = "no-session"
# Started from a shell command, whose result never does.
SHELL = "shell"


def read(notice: Notice) -> list[Fact] | None:
    if not notice.is_data(ENTRY):
        return None
    try:
        return list(msgspec.convert(notice.details.get("facts", []), list[Call | Report]))
    except msgspec.ValidationError:
        return [notice.call(None)]


def marker_in_data(custom_type: str, data: Json) -> Marker | None:
    parent = values.table(data.get("parent"))
    if custom_type != ENTRY or not parent:
        return None
    return Marker(
        SHELL if parent.get("shell") else NO_SESSION,
        parent_id=values.name(parent.get("id")),
        ancestor_ids=_names(parent.get("ancestors")),
        tool_calls=_names(parent.get("tools")),
    )


def _names(value: object) -> tuple[str, ...]:
    return tuple(map(values.name, value)) if isinstance(value, list) else ()


SOURCE = Source(NO_SESSION, read, marker_in_data=marker_in_data)
