"""What a child's own file says about who started it."""

from msgspec import Struct


class ParentHint(Struct, array_like=True, frozen=True):
    source: str
    link_key: str = ""
    parent_id: str = ""
    subagent: str = ""
    # The sessions above a spooled child's parent, nearest first. They stand in for an unknown one.
    ancestor_ids: tuple[str, ...] = ()
    # The tool calls that were running in the parent or above it when a spooled child started.
    tool_calls: tuple[str, ...] = ()
