"""Real Pi against a scripted model server, while the sidecar follows it."""

from tests.kit.home import eventually
from tests.kit.model_server import Reply


def test_metrics_spans_and_report_equal_the_model_servers_bill(home, pi, models, idle_receiver):
    receiver = idle_receiver.start()
    sidecar = home.serve(**receiver.env)
    slow, failing = ("bash", {"command": "sleep 0.6"}), ("read", {"path": "missing.txt"})
    models.script(
        Reply(tools=[failing, slow], input=1200, output=40),
        Reply(status=529),
        Reply(input=300, cache_read=1100, wait=0.3),
        Reply(input=77, output=7),
        Reply(input=55, output=5),
    )

    agent = pi.rpc()
    agent.ask("Run the checks.")
    agent.ask("And again.")
    assert agent.call("compact")["success"]
    assert agent.call("clone")["success"]
    agent.ask("Once more, in the clone.")
    agent.close()

    scrape = sidecar.reaches(sum(models.tokens().values()))
    assert scrape.by("pi_tokens_total", "type") == models.tokens()
    assert scrape.total("pi_cost_usd_total") == models.cost()
    assert scrape.total("pi_spend_usd", window="hour") == models.cost()
    assert scrape.by("pi_tool_errors_total", "tool") == {"bash": 0, "read": 1}
    assert scrape.by("pi_model_errors_total", "error_type") == {"overloaded": 1}
    assert scrape.by("pi_compactions_total", "reason") == {"manual": 1}
    assert scrape.total("pi_retries_total") == 1
    assert [s.value for s in scrape.select("pi_context_window_tokens")] == [200_000] * 2
    assert home.totals()["tokens"] == models.tokens()

    eventually(lambda: len(receiver.spans("invoke_agent pi")) == 3)
    tokens = models.tokens()
    assert receiver.total("gen_ai.usage.input_tokens") == tokens["input"] + tokens["cache_read"]
    assert receiver.total("gen_ai.usage.output_tokens") == tokens["output"]
    assert receiver.total("pi.cost.usd") == models.cost()
    assert len(receiver.spans("chat big")) == 5
    ids = {(span.trace, span.id) for span in receiver.spans()}
    assert all((span.trace, span.parent) in ids for span in receiver.spans() if span.parent)
    (bash,), (read,) = receiver.spans("execute_tool bash"), receiver.spans("execute_tool read")
    assert bash.start == read.start
    assert bash.seconds >= 0.6
    assert read.seconds < bash.seconds
    assert read.failed
