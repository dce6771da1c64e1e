"""The `[tags]` table."""

import re
from collections.abc import Mapping

# A value for the whole machine, or each value with the globs of the sessions that have it.
Tag = str | dict[str, list[str] | str]

# What `report --by` takes besides tags.
DIMENSION_NAMES = (
    *("hour", "day", "week", "month", "project", "model", "provider"),
    *("agent", "branch", "billing", "kind", "tool", "session"),
)


def check_tags(tags: Mapping[str, Tag]) -> None:
    for key, tag in tags.items():
        if not re.fullmatch(r"[A-Za-z][\w.-]{0,63}", key, re.ASCII):
            raise ValueError(f"tags: {key!r} must be a letter, then letters, digits, _, . or -")
        if key.lower() in DIMENSION_NAMES:
            raise ValueError(f"tags: {key!r} is a dimension of its own; choose another key")
        globs = [] if isinstance(tag, str) else [g for gs in globs_of(tag).values() for g in gs]
        if "" in (*globs, *([tag] if isinstance(tag, str) else tag)) or "\0" in "".join(globs):
            raise ValueError(f"tags.{key} has a value or a glob that is empty or holds a NUL")


def globs_of(tag: dict[str, list[str] | str]) -> dict[str, list[str]]:
    return {value: [globs] if isinstance(globs, str) else globs for value, globs in tag.items()}
