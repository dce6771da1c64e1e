"""Find the time zone, so that a day in the container is the user's day."""

import os
import re
import zoneinfo
from pathlib import Path

from scripts.stack_up import warn


def time_zone() -> str:
    """Return this machine's time zone in a form that works as the container's TZ."""
    setting = os.environ.get("TZ", "").removeprefix(":")
    if setting and not setting.startswith("/"):
        return setting
    zone_file = Path(setting or "/etc/localtime")
    if linked := re.search(r"/zoneinfo[^/]*/(?:posix/)?(.+)", str(zone_file.resolve())):
        return linked[1]
    # Some systems copy the zone's file instead of linking to it.
    if zone_file.is_file():
        rules = zone_file.read_bytes()
        for name in sorted(zoneinfo.available_timezones() - {"localtime"}):
            copies = (Path(folder, name) for folder in zoneinfo.TZPATH)
            if any(copy.is_file() and copy.read_bytes() == rules for copy in copies):
                return name
    warn("cannot tell the time zone, so days are UTC days; set TZ to change that")
    return "UTC"
