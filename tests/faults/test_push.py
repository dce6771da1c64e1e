"""OTLP delivery, against a receiver of each protocol."""

import json
import threading

import pytest

from tests.kit.home import eventually
from tests.kit.receiver import Answer, attributes
from tests.kit.sessions import now


def test_metrics_and_spans_arrive_with_exemplars_that_lead_to_a_trace(home, idle_receiver):
    receiver = idle_receiver.start()
    home.session().run(100, 0.5)
    standard = {
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20s3cret",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "none",
        "OTEL_EXPORTER_OTLP_TRACES_COMPRESSION": "gzip",
        "OTEL_SERVICE_NAME": "laptop-agents",
        "OTEL_RESOURCE_ATTRIBUTES": "team=payments",
    }
    sidecar = home.serve(**receiver.env, **standard, OTEL_PI_HOST_LABEL="laptop")

    (cost,) = eventually(lambda: receiver.points("pi.cost.usd"))
    (turn,) = eventually(lambda: receiver.spans("turn"))

    assert (cost.as_double, attributes(cost.attributes)["host"]) == (0.5, "laptop")
    (exemplar,) = receiver.points("pi.turn.duration")[0].exemplars
    assert (exemplar.trace_id.hex(), exemplar.span_id.hex()) == (turn.trace, turn.id)
    assert (turn.resource["service.name"], turn.resource["team"]) == ("laptop-agents", "payments")
    assert {headers["authorization"] for headers in receiver.headers} == {"Bearer s3cret"}
    pushes = len(receiver.pushes)
    sidecar.restart()
    eventually(lambda: len(receiver.pushes) > pushes + 1)
    assert (
        receiver.pushes[0].resource_metrics[0].resource
        == receiver.pushes[-1].resource_metrics[0].resource
    )


def test_each_signal_is_pushed_only_where_it_has_an_endpoint(home, receiver):
    home.session().run()
    sidecar = home.serve(
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"http://127.0.0.1:{receiver.port}/my/traces"
    )
    sidecar.reaches(3, "pi_sidecar_exported_spans_total")
    assert sidecar.stop() == 0
    assert {headers["path"] for headers in receiver.headers} == {"/my/traces"}
    assert "pushing metrics" not in sidecar.log


def test_a_first_start_sends_the_newest_two_hundred_runs(home, receiver):
    old, new = home.session(live=False), home.session(live=False)
    for number in range(1, 251):
        session = new if number % 2 else old
        session.at = max(old.at, new.at) + 60_000
        session.run(number)
    old.save()
    new.save()
    home.serve(**receiver.env).reaches(600, "pi_sidecar_exported_spans_total")
    sent = [span.attributes["gen_ai.usage.input_tokens"] for span in receiver.spans("chat")]
    assert sent == list(range(51, 251))


def test_one_rejected_span_blocks_no_other_and_is_counted(home, idle_receiver):
    receiver = idle_receiver.start()
    receiver.answer = lambda spans: Answer(400 if any(s.name == "chat bad" for s in spans) else 200)
    session = home.session()
    for model in ("good", "bad", "good"):
        session.run(model=model)
    sidecar = home.serve(**receiver.env)
    scrape = sidecar.reaches(8, "pi_sidecar_exported_spans_total")
    assert (len(receiver.spans()), scrape.total("pi_sidecar_discarded_spans_total")) == (8, 1)

    receiver.answer = lambda spans: Answer(rejected=int(any(s.name == "turn" for s in spans)))
    session.run()
    sidecar.reaches(2, "pi_sidecar_discarded_spans_total")


@pytest.mark.parametrize(
    "answer",
    [
        Answer(302, headers=(("Location", "/login"),)),
        Answer(429, headers=(("Retry-After", "1"),)),
        Answer(401),
        Answer(400),
    ],
    ids=lambda answer: answer.status,
)
def test_a_receiver_that_turns_everything_away_loses_nothing(home, receiver, answer):
    receiver.answer = lambda _: answer
    home.session().run()
    sidecar = home.serve(**receiver.env, OTEL_EXPORTER_OTLP_TIMEOUT="500")
    eventually(
        lambda: (
            f"cannot push traces to 127.0.0.1:{receiver.port}: HTTP {answer.status}" in sidecar.log
        )
    )
    receiver.answer = lambda _: Answer()
    scrape = sidecar.reaches(3, "pi_sidecar_exported_spans_total")
    assert (len(receiver.spans()), scrape.total("pi_sidecar_discarded_spans_total")) == (3, 0)


def test_a_hung_receiver_holds_up_neither_a_scrape_nor_a_stop(home, idle_receiver):
    receiver, hung, release = idle_receiver.start(), threading.Event(), threading.Event()
    receiver.answer = lambda _: (hung.set(), release.wait(60), Answer(503))[-1]
    session = home.session()
    session.run(100)
    sidecar = home.serve(**receiver.env, OTEL_EXPORTER_OTLP_TIMEOUT="60000")
    assert hung.wait(20)

    session.run(10)
    sidecar.reaches(110)
    assert sidecar.stop() == 0

    receiver.answer = lambda _: Answer()
    release.set()
    sidecar.start()
    eventually(lambda: len(receiver.spans()) == 6)


def test_content_is_captured_only_when_asked_for_and_is_capped(home, receiver):
    session = home.session(at=now() - 60_000)
    session.prompt("What is in it?")
    session.reply(calls=[("read", {"path": "a.txt"})], text="y" * 100_000)
    session.result("z" * 100_000)
    home.serve(**receiver.env, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="span_only")

    (tool,) = eventually(lambda: receiver.spans("execute_tool"))
    chat = receiver.spans("chat")[0].attributes

    prompt = {"role": "user", "parts": [{"type": "text", "content": "What is in it?"}]}
    assert json.loads(chat["gen_ai.input.messages"]) == [prompt]
    assert len(chat["gen_ai.output.messages"]) <= 16384
    assert json.loads(chat["gen_ai.output.messages"])[0]["parts"][1]["arguments"] == {
        "path": "a.txt"
    }
    assert tool.attributes["gen_ai.tool.call.arguments"] == '{"path":"a.txt"}'
    assert tool.attributes["gen_ai.tool.call.result"] == "z" * 16384
    assert not any(b"What is in it" in file.read_bytes() for file in home.state.glob("ledger*"))
