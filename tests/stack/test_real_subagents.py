"""Real subagent extensions inside real Pi: every request that the server billed counts once."""

import shutil

import pytest

from tests.kit.home import eventually
from tests.kit.model_server import Reply
from tests.kit.pi import PACKAGES, SUBAGENT_EXAMPLE

NICOBAILON = PACKAGES / "pi-subagents/bundle/index.js"
TINTINWEB = PACKAGES / "@tintinweb/pi-subagents/src/index.ts"
LOOK = ("read", {"path": "app.py"})


def define_agent(home, name, more=""):
    about = f"name: {name}\ndescription: The {name}\ntools: read\nmodel: mock/small\n{more}"
    home.write(home.agent / f"agents/{name}.md", f"---\n{about}---\n\nBe brief.\n")


def script_child(models, task, tokens):
    models.script(Reply(tools=[LOOK], input=tokens), Reply(input=tokens + 1), when=task)


def assert_bill_is_met(home, sidecar, receiver, models, children):
    direct = sum(request.cost for request in models.billed() if request.model == "big")
    sidecar.reaches(models.cost(), "pi_cost_usd_total")
    sidecar.reaches(sum(models.tokens().values()))
    scrape = sidecar.reaches(
        models.cost() - direct, "pi_spend_usd", window="hour", work="delegated"
    )
    assert scrape.by("pi_tokens_total", "type") == models.tokens()
    (root,) = home.rows("session", "--tree").values()
    assert root["inclusive_usd"] == pytest.approx(models.cost())
    assert root["direct_usd"] == pytest.approx(direct)
    assert len(root["children"]) == children
    assert not root["lower_bound"]
    eventually(lambda: receiver.total("pi.cost.usd") == models.cost())
    return root


def test_pis_subagent_example(home, pi, models, receiver):
    sidecar = home.serve(**receiver.env)
    define_agent(home, "finder")
    tasks = [{"agent": "finder", "task": task} for task in ("ALPHA", "BETA")]
    models.script(Reply(tools=[("subagent", {"tasks": tasks})]))
    script_child(models, "ALPHA", 2000)
    script_child(models, "BETA", 3000)

    assert pi.run("-e", SUBAGENT_EXAMPLE, "-p", "Delegate.").returncode == 0

    assert len(models.log) == 6
    assert_bill_is_met(home, sidecar, receiver, models, children=2)
    (tool,) = eventually(lambda: receiver.spans("execute_tool subagent"))
    assert [span.parent for span in receiver.spans("invoke_agent finder")] == [tool.id] * 2


@pytest.mark.parametrize("background", [False, True])
def test_nicobailons_pi_subagents(home, pi, models, receiver, background):
    sidecar = home.serve(**receiver.env)
    define_agent(home, "finder")
    launch = ("subagent", {"agent": "finder", "task": "ALPHA", "async": background})
    models.script(Reply(tools=[launch]), *([Reply(tools=[("bg_wait", {})])] * background))
    script_child(models, "ALPHA", 2000)

    agent = pi.rpc("-e", NICOBAILON)
    agent.ask("Delegate.")
    eventually(lambda: sum(request.model == "small" for request in models.log) == 2, 60)
    eventually(lambda: not agent.call("get_state")["data"]["isStreaming"])
    agent.close()

    root = assert_bill_is_met(home, sidecar, receiver, models, children=1)
    assert (root["children"][0]["agent"], root["children"][0]["source"]) == (
        "finder",
        "pi-subagents",
    )
    eventually(lambda: any(span.links for span in receiver.spans()))

    # With the child's file gone, the parent's report alone gives the same total.
    (parent,) = home.sessions.glob("*/*.jsonl")
    shutil.rmtree(parent.with_suffix(""))
    assert home.totals("--root", home.sessions)["cost_usd"] == pytest.approx(models.cost())


@pytest.mark.parametrize("report_usage", [False, True])
def test_tintinwebs_pi_subagents(home, pi, models, receiver, report_usage):
    sidecar = home.serve(**receiver.env)
    home.write(pi.project / ".pi/subagents.json", {"reportUsage": report_usage})
    home.write(home.agent / "subagents.json", {"reportUsage": report_usage})
    define_agent(home, "finder", "persist_session: true\n")
    define_agent(home, "lead", "allowed_subagents: finder\n")

    def launch(kind, task, background=False):
        about = {"subagent_type": kind, "prompt": task, "description": "Look"}
        return Reply(tools=[("Agent", about | {"run_in_background": background})])

    models.script(
        launch("finder", "ALPHA"), launch("lead", "BETA"), launch("finder", "DELTA", True)
    )
    script_child(models, "ALPHA", 2000)
    models.script(launch("finder", "GAMMA"), when="BETA")
    script_child(models, "GAMMA", 4000)
    script_child(models, "DELTA", 5000)

    agent = pi.rpc("-e", TINTINWEB)
    agent.ask("Delegate.")
    eventually(lambda: "subagent-notification" in str(agent.events), 60)
    eventually(lambda: not agent.call("get_state")["data"]["isStreaming"])
    agent.close()

    assert sum(request.model == "small" for request in models.log) == 8
    root = assert_bill_is_met(home, sidecar, receiver, models, children=4)
    assert sorted(child["depth"] for child in root["children"]) == [1, 1, 1, 2]
