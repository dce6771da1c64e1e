"""Link keys: the strings by which a parent's claim finds a child session."""

import re
from collections.abc import Iterator, Sequence

from otel_pi.text import well_formed

PATH = "path:"
FOLDER = "folder:"
SESSION_ID = "id:"

_FROM_SESSION_NAME = re.compile(r".*/(\d{4}-\d\d-\d\dT[\d-]+Z_.*)", re.DOTALL)


def _portable(path: str) -> str:
    """Pi's file names are unique, so from one on a path holds wherever the home is mounted."""
    path = well_formed(path).replace("\\", "/").rstrip("/")
    found = _FROM_SESSION_NAME.fullmatch(path)
    return found[1] if found else path


def of_path(path: str) -> str:
    return PATH + _portable(path) if path else ""


def of_folder(folder: str) -> str:
    return FOLDER + _portable(folder) if folder else ""


def of_id(session_id: str) -> str:
    return SESSION_ID + session_id


def names_a_place(link_key: str) -> bool:
    return link_key.startswith((PATH, FOLDER))


def beside_each(link_key: str, copies: Sequence[str]) -> Iterator[str]:
    """A key within the folder named after one copy of a session, as each copy would have it."""
    stems = [_portable(path).removesuffix(".jsonl") + "/" for path in copies]
    kind, colon, path = link_key.partition(":")
    for own in filter(path.startswith, stems):
        yield from (kind + colon + stem + path.removeprefix(own) for stem in stems)
