"""Prime: one entry in the parent for each successful reply of a child."""

import re

from otel_pi.accounting.delegation.parent_hint import ParentHint
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.facts import Fact
from otel_pi.sessions.names import PRIME_CHILDREN

NAME = "prime"
_CHILD = re.compile(rf"/{PRIME_CHILDREN}/[^/]+/sub-")


def read(mention: Mention) -> list[Fact] | None:
    if mention.form != "child_usage":
        return None
    return [mention.statement(mention.local(""), mention.usage, run=mention.key, covers="children")]


def parent_hint_in_path(path: str) -> ParentHint | None:
    return ParentHint(NAME) if _CHILD.search(path) else None


SOURCE = Source(NAME, read, parent_hint_in_path=parent_hint_in_path)
