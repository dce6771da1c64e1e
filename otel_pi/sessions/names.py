"""What a file's name says of it."""

import re

SUFFIX = ".jsonl"
GZIP = ".gz"
# pi-subagents keeps transcripts here that repeat its children's files.
ARTIFACT_FOLDER = "subagent-artifacts"
# Prime keeps this beside the sessions folder, with one folder in it for each root session's id.
PRIME_CHILDREN = "session-artifacts"
OIRA_CHILDREN = "subagents"

# OpenClaw renames `x.jsonl` to `x.jsonl.reset.<time>`, and oh-my-pi to `x.jsonl.gz`.
_ARCHIVED = re.compile(r"(?<=\.jsonl)[.~][^/\\]*$")
_MAY_HOLD_USAGE = re.compile(r"\.(ndjson|json|log|txt|out|bak|old|gz|sqlite3?)$", re.IGNORECASE)
# Below a session's own folder, other files are its tools' output, which may quote any session.
_NOT_FOR_LOGS = re.compile(r"/(node_modules|\.git|\d{4}-\d\d-\d\dT[\d-]+Z_[^/]*)/")
_OF_EXTENSION = re.compile(r"/\d{4}-\d\d-\d\dT[\d-]+Z_[^/]*/|[/.]events\.jsonl$")
_UP_TO_A_TIME = re.compile(r".*[/\\](?=\d{4}-\d\d-\d\dT)")
_BY_PI = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d)-(\d\d)-(\d\d)-(\d+)Z_(.+)")


def before_archiving(path: str) -> str:
    return path if path.endswith(SUFFIX) else _ARCHIVED.sub("", path)


def is_session_name(path: str) -> bool:
    return before_archiving(path).endswith(SUFFIX)


def is_worth_a_look(path: str) -> bool:
    """Sessions, and the names under which people and CI jobs keep copies and logs."""
    if is_session_name(path):
        return not path.endswith(".lock")
    return bool(_MAY_HOLD_USAGE.search(path)) and not _NOT_FOR_LOGS.search(path)


def is_among_children(path: str) -> bool:
    """In a folder whose layout tells an extension's children from other sessions."""
    return PRIME_CHILDREN in path or OIRA_CHILDREN in path


def is_kept_by_extension(path: str) -> bool:
    """Events in such a place repeat a child's file, or what its parent states."""
    return bool(_OF_EXTENSION.search(path))


def stem_of(path: str) -> str:
    """Also the folder in which the session's children lie."""
    return before_archiving(path).removesuffix(SUFFIX)


def time_order(path: str) -> str:
    """A sort key: the path from its last part that is named by a time, as Pi's sessions are."""
    found = _UP_TO_A_TIME.match(path)
    return path[found.end() :] if found else path


def start_and_id(name: str) -> tuple[str | None, str]:
    """Pi names a file by its header's time and id. The time comes back in ISO 8601."""
    if found := _BY_PI.fullmatch(stem_of(name)):
        return "{}T{}:{}:{}.{}Z".format(*found.groups()[:-1]), found[6]
    return None, stem_of(name)
