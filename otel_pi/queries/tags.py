"""Each root's tags. They follow from today's settings, and so apply to the past too."""

import os
from collections.abc import Mapping
from functools import cache

from otel_pi.ledger.database import Ledger
from otel_pi.sessions.projects import last_part, matches
from otel_pi.settings.tags import Tag, globs_of

_PLACES = """
    SELECT s.number, s.project, s.cwd, coalesce(checkout, s.cwd), files.path FROM sessions s
    LEFT JOIN repositories ON repositories.number = s.repository
    LEFT JOIN files ON files.session = s.number WHERE s.parent IS NULL
"""


def values_by_root(ledger: Ledger, tag: Tag, only: int | None = None) -> dict[int, str]:
    """The first value with a glob that matches. A worktree also goes by its repository's folder."""
    globs = {tag: ["*"]} if isinstance(tag, str) else globs_of(tag)

    @cache
    def value_of(project: str, *places: str) -> str | None:
        names, paths = {project, last_part(project)}, list(map(os.path.expanduser, places))
        return next((value for value, its in globs.items() if matches(its, names, paths)), None)

    rows = ledger.execute(_PLACES if only is None else f"{_PLACES} AND s.number = {only:d}")
    return {
        root: value
        for root, project, cwd, checkout, path in rows
        if (value := value_of(project, cwd, checkout, os.path.dirname(os.fsdecode(path or ""))))
    }


def tags_of(ledger: Ledger, tags: Mapping[str, Tag], root: int) -> dict[str, str]:
    found = ((key, values_by_root(ledger, tag, root).get(root)) for key, tag in tags.items())
    return {key: value for key, value in found if value}
