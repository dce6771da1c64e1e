"""The boards, as code. `python -m grafana.generator` writes them to `grafana/dashboards/`."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.generator import context, health, models, sessions, spend

FOLDER = Path(__file__).parent.parent / "dashboards"
BOARDS = {
    "spend": spend,
    "sessions": sessions,
    "models": models,
    "context": context,
    "health": health,
}


def render() -> dict[Path, str]:
    return {
        FOLDER / f"{name}.json": json.dumps(
            module.build().uid(f"otel-pi-{name}").build(), cls=JSONEncoder, indent=2, sort_keys=True
        )
        + "\n"
        for name, module in BOARDS.items()
    }
