"""Misses against Pi's own count, and advice against what taking it really saves."""

import json
import subprocess
from itertools import takewhile
from pathlib import Path
from random import Random

import pytest

from otel_pi import api
from tests.kit.chats import Chat, wander
from tests.kit.model_server import Reply
from tests.kit.pi import PI_PACKAGE, PROGRAMS

CASES = Path(__file__).parents[3] / "shared/cases"
PIS_COUNT = f"""
import {{ readFileSync }} from "node:fs";
import {{ computeCacheWaste }} from "{PI_PACKAGE}/dist/core/cache-stats.js";
import {{ parseSessionEntries }} from "{PI_PACKAGE}/dist/core/session-manager.js";
const counts = process.argv.slice(1).map((path) => {{
  try {{
    const entries = parseSessionEntries(readFileSync(path, "utf8"));
    const waste = computeCacheWaste(entries, {{ getModel() {{}} }});
    return [waste.missCount, waste.missedTokens];
  }} catch {{
    return null;
  }}
}});
console.log(JSON.stringify(counts));
"""
TOOLS = """
export default (pi) => {
  for (const name of ["plan", "ship", "audit"]) {
    const parameters = { type: "object", properties: {} };
    const description = "Words. ".repeat(1500);
    pi.registerTool({ name, label: name, description, parameters, execute() {} });
  }
};
"""
CLOCK = """
let prompts = 0;
export default (pi) => pi.on("before_agent_start", ({ systemPrompt }) => ({
  systemPrompt: `Prompt ${++prompts}.\\n${systemPrompt}`,
}));
"""


def assert_pi_agrees(paths):
    command = [PROGRAMS / "bin/node", "--input-type=module", "-e", PIS_COUNT, *paths]
    counted = dict(zip(paths, json.loads(subprocess.check_output(command)), strict=True))
    # Pi's own function fails on a reply without usage.
    usable = {path: count for path, count in counted.items() if count and count[1] is not None}
    for path, count in usable.items():
        misses = api.why(api.Filters(root=str(path))).cache_misses
        assert [misses.count, misses.tokens] == count, path
    return list(usable.values())


def test_misses_of_generated_sessions_are_pis(home):
    chats = [Chat(home.session(), tools={"read": 100}) for _ in range(25)]
    for seed, chat in enumerate(chats):
        wander(chat, Random(seed), 60)
    counts = assert_pi_agrees([chat.session.path for chat in chats])
    assert (len(counts), all(count for count, _ in counts)) == (25, True)


@pytest.mark.skipif(not CASES.exists(), reason="the shared cases are not beside this checkout")
def test_misses_of_the_shared_cases_are_pis(home):
    paths = [p for group in ("recorded", "upstream") for p in (CASES / group).rglob("*.jsonl")]
    assert [37, 4_117_797] in assert_pi_agrees(paths)
    large = home.json("why", "--root", CASES / "upstream/large-session/home")
    assert round(large["cache_misses"]["cost_usd"], 2) == 14.21


def bill_by_size(models):
    """Three characters are a token, and the start that a request shares with the last is cached."""
    last = [""]

    def pick(request):
        text = json.dumps(request.body.get("tools")) + json.dumps(request.body["messages"])
        cached, last[0] = sum(takewhile(bool, map(str.__eq__, last[0], text))) // 3, text
        return Reply("Sure. " * 50, input=len(text) // 3 - cached, cache_read=cached)

    models.log.clear()
    models.pick = pick


@pytest.mark.parametrize(
    ("extension", "advice"),
    [(TOOLS, "unused_context"), (CLOCK, "changing_prefix")],
    ids=["tools", "prefix"],
)
def test_taking_the_advice_saves_what_it_said(home, pi, models, extension, advice):
    prompts = [f"Question {number}. " * 100 for number in range(15)]
    bill_by_size(models)
    assert pi.run("-e", home.write("wasteful.js", extension), "-p", *prompts).returncode == 0
    before = models.cost()
    predicted = {given["id"]: given["saving_usd"] for given in home.json("why")["advice"]}

    bill_by_size(models)
    assert pi.run("-p", *prompts).returncode == 0

    assert predicted[advice] == pytest.approx(before - models.cost(), rel=0.2)
