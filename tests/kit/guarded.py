"""Look at a real Pi that has the extension."""

import json

from tests.kit.home import eventually

LOOK = ("read", {"path": "app.py"})
# On the model `big`.
DIME = {"input": 5000, "output": 1000}
NAVIGATOR = """
export default (pi) => pi.registerCommand("back", {
  handler: async (words, ctx) => {
    const first = ctx.sessionManager.getEntries().find((e) => e.message?.role === "assistant");
    await ctx.navigateTree(first.id, { summarize: words === "summary" });
  },
});
"""


def limit(home, *assignments):
    home.run("budget", "set", *assignments)


def shown(agent, method, key):
    return [e.get(key) for e in list(agent.events) if e.get("method") == method]


def notices(agent):
    return shown(agent, "notify", "message")


def command(agent, text):
    before = len(notices(agent))
    assert agent.call("prompt", message=text)["success"]
    return eventually(lambda: notices(agent)[before:])[-1]


def recorded(home, event):
    (path,) = home.sessions.rglob("*.jsonl")
    entries = map(json.loads, path.read_text().splitlines())
    found = [entry["data"] for entry in entries if entry.get("customType") == "otel-pi"]
    return [data for data in found if data["event"] == event]
