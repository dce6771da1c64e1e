"""The committed boards."""

import json
import re
from pathlib import Path

REPO = Path(__file__).parents[2]
BOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((REPO / "grafana/dashboards").glob("*.json"))
}
FILTERS = ("host", "agent", "project", "model")
VARIABLE = re.compile(r"\$\{([a-z_][\w.]*)(?::[^}]+)?\}|\$([a-z_]\w*)")
