"""Where the page shows what."""

from urllib.parse import quote

NOW_PATH = "/now"


def session_path(session_id: str) -> str:
    return f"/sessions/{quote(session_id, safe='')}"
