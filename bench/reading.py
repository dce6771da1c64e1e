"""`report` beside ccusage and tokscale, in alternation."""

import json
from collections import defaultdict
from statistics import median
from typing import Any

from bench.inputs import History
from bench.processes import peak_megabytes, timed
from tests.kit.home import COMMAND
from tests.kit.pi import PROGRAMS

TOOLS = {
    "otel-pi": [COMMAND, "report", "--by", "day", "--json"],
    "ccusage": [PROGRAMS / "bin/ccusage", "pi", "daily", "--json", "--offline"],
    "tokscale": [PROGRAMS / "bin/tokscale", "models", "--client", "pi", "--json", "--no-spinner"],
}
OFFLINE = {"TOKSCALE_PRICING_CACHE_ONLY": "1"}
HEADINGS = (
    "Input",
    "otel-pi first",
    "otel-pi repeat",
    "ccusage",
    "tokscale first",
    "tokscale repeat",
    "First ÷ ccusage",
    "Repeat ÷ ccusage",
    "Memory: otel-pi, ccusage, tokscale",
    "Ledger ÷ sessions",
)


def check(totals: dict[str, Any], history: History) -> None:
    for key, wanted in history.expected.items():
        if totals[key] != wanted and not (key == "cost_usd" and abs(totals[key] - wanted) < 1e-4):
            raise AssertionError(f"{history.name}: {key} is {totals[key]}, not {wanted}")


def measure(history: History, rounds: int) -> list[str]:
    env = history.env | OFFLINE
    memory = []
    # This also warms the page cache for the timed runs.
    for command in reversed(TOOLS.values()):
        history.clear()
        memory.insert(0, f"{peak_megabytes(command, env):,.0f}")
    ledger = (history.state / "ledger.sqlite3").stat().st_size
    sessions = sum(path.stat().st_size for path in history.sessions.rglob("*.jsonl"))

    runs: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(rounds):
        for tool, command in TOOLS.items():
            history.clear()
            # ccusage keeps nothing. The others may still be filling a cache in their second run.
            for run in ("first",) if tool == "ccusage" else ("first", "second", "repeat"):
                seconds, output = timed(command, env)
                runs[tool, run].append(seconds)
                if tool == "otel-pi":
                    check(json.loads(output)["totals"], history)
    took = {key: median(seconds) for key, seconds in runs.items() if key[1] != "second"}
    ratios = (took["otel-pi", run] / took["ccusage", "first"] for run in ("first", "repeat"))
    return [
        history.name,
        *(f"{seconds:.2f} s" for seconds in took.values()),
        *(f"{ratio:.2f}" for ratio in ratios),
        ", ".join(memory) + " MB",
        f"{ledger / sessions:.1%}",
    ]
