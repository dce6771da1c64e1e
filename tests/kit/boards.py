"""The committed boards, and their queries as Grafana would send them."""

import json
import re
from pathlib import Path

REPO = Path(__file__).parents[2]
BOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((REPO / "grafana/dashboards").glob("*.json"))
}
FILTERS = ("host", "agent", "project", "model")
VARIABLE = re.compile(r"\$\{([a-z_][\w.]*)(?::\w+)?\}|\$([a-z_]\w*)")


def panel(board, title):
    (found,) = [panel for panel in BOARDS[board]["panels"] if panel["title"] == title]
    return found


def interpolate(text, **values):
    """Each filter is All unless it is given."""
    values = dict.fromkeys(FILTERS, ".*") | values
    return VARIABLE.sub(lambda found: str(values[found[1] or found[2]]), text)


def seconds(duration):
    return int(duration[:-1]) * {"m": 60, "h": 3600, "d": 86400}[duration[-1]]
