"""The layers of prices by name, and where a downloaded public list lies."""

import os
from typing import NamedTuple

from otel_pi.settings import state_folder

USER = "your table"
RECORDED = "recorded by Pi"
FREE = "its name"
PI = "Pi's catalogs"
PUBLIC = "public list"
FALLBACK = "your fallback"


class Download(NamedTuple):
    """A copy of the public list that the user asked for."""

    path: str
    modified_ns: int


def download_path() -> str:
    return os.path.join(state_folder(), "public-prices.json")


def last_download() -> Download | None:
    try:
        return Download(download_path(), os.stat(download_path()).st_mtime_ns)
    except OSError:
        return None
