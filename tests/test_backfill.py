"""`otel-pi backfill`. The stack's tests load what it writes into a real Prometheus."""

from collections import defaultdict
from pathlib import Path

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from tests.kit.home import SCRAPER, eventually
from tests.kit.receiver import Answer
from tests.kit.sessions import NOON, now

DAY = 86_400_000


def written(home, *arguments):
    """Each file's text."""
    files = home.json("backfill", "--metrics", home.path / "history", *arguments)["files"]
    return {Path(path).name: Path(path).read_text() for path in files}


def sums(files, name, **labels):
    """By time, the sum of the matching samples. The parser accepts strict OpenMetrics only."""
    found = defaultdict(float)
    for text in files.values():
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                if sample.name == name and labels.items() <= sample.labels.items():
                    found[float(sample.timestamp) * 1000] += sample.value
    return {at: round(found[at], 6) for at in sorted(found)}


def changes(values):
    values = list(values)
    return [
        value for value, before in zip(values, [None, *values], strict=False) if value != before
    ]


def test_spend_rises_and_falls_as_a_running_sidecars_would_have(home):
    for days, cost in ((0, 1), (1, 2), (7, 4)):
        home.session(
            at=NOON + days * DAY,
        ).run(cost=cost, model='a "b" \\c')

    files = written(home, "--until", "2026-09-01")

    def spend(window):
        found = sums(files, "pi_spend_usd", window=window, job="otel-pi", model='a "b" \\c')
        return changes(found.values())

    assert list(files) == ["2026-08.om", "2026-09.om"]
    assert spend("hour") == [1, 0, 2, 0, 4, 0]
    assert spend("day") == [1, 2, 4]
    assert spend("month") == [1, 3, 4]
    assert changes(sums(files, "pi_cost_usd_total").values()) == [0, 1, 3, 7]


def test_a_gap_gets_its_own_samples_only_but_the_whole_months_spend(home):
    for days in (-40, 0, 1, 2):
        home.session(at=NOON + days * DAY).run(cost=1)

    files = written(home, "--since", "2026-08-26", "--until", "2026-08-26")

    month = sums(files, "pi_spend_usd", window="month")
    assert list(files) == ["2026-08.om"]
    assert {at // DAY for at in month} == {NOON // DAY + 1}
    assert changes(month.values()) == [1, 2]


def test_a_second_run_writes_the_same_files_though_work_went_on(home):
    home.session().run(cost=1)
    first = written(home)
    home.session(at=now()).run(cost=2)

    assert written(home) == first


def test_history_ends_before_a_sidecar_that_was_already_scraped(home):
    home.session().run(cost=1)
    sidecar = home.serve()
    scraped_at = now()
    sidecar.scrape(SCRAPER)
    # By the second of these, the sidecar has also stored that it was scraped.
    for total in (2, 3):
        home.session(at=now()).run(cost=1)
        sidecar.reaches(total, "pi_cost_usd_total")

    ended, cost = sums(written(home), "pi_cost_usd_total").popitem()

    assert ended < scraped_at
    assert cost == 1


def test_a_counter_ends_at_its_live_value_after_a_price_has_fallen(home):
    home.session().run(1_000_000, cost=0)
    home.configure('[pricing."acme/*"]\ninput = 5\noutput = 5\n')
    assert home.metrics().total("pi_cost_usd_total") == 5
    home.configure('[pricing."acme/*"]\ninput = 2\noutput = 2\n')

    files = written(home)

    assert changes(sums(files, "pi_cost_usd_total").values()) == [3, 5]
    assert max(sums(files, "pi_spend_usd", window="month").values()) == 2


def test_projects_past_the_label_limit_fold_as_the_live_ones_do(home):
    home.configure("label_limit = 1")
    for number, project in enumerate(("old", "older", "new")):
        home.session(at=NOON + number, cwd=f"/work/{project}").run(cost=1)

    assert max(sums(written(home), "pi_spend_usd", window="day", project="_other").values()) == 2


def test_an_empty_history_writes_no_file(home):
    assert written(home) == {}


def many_runs(home, count):
    session = home.session(live=False)
    for _ in range(count):
        session.prompt(after=60_000)
        session.reply(cost=1)
    session.save()


@pytest.mark.parametrize("serve_first", [True, False])
def test_serve_and_backfill_send_every_span_once_between_them(home, receiver, serve_first):
    many_runs(home, 205)
    if serve_first:
        home.serve(**receiver.env)
        eventually(lambda: len(receiver.received) == 600)

    sent = [home.json("backfill", env=receiver.env)["spans"] for _ in range(2)]
    if not serve_first:
        home.serve(**receiver.env)
    home.session(at=now() - 5000).run(cost=1)
    eventually(lambda: len(receiver.spans("invoke_agent")) == 206)

    assert sent == [15 if serve_first else 615, 0]
    assert len(receiver.received) == len(receiver.spans())
    assert receiver.total("pi.cost.usd") == 206


def test_a_refused_backfill_says_why_and_goes_on_at_the_next_run(home, receiver):
    many_runs(home, 3)
    receiver.answer = lambda _: Answer(401)
    assert "HTTP 401; sent 0 spans" in home.refusal("backfill", env=receiver.env)

    receiver.answer = lambda _: Answer()
    assert "Sent 9 spans" in home.run("backfill", env=receiver.env).stdout


def test_mistakes_get_one_line(home, receiver):
    home.session().run()
    in_the_way = home.write("file", "")

    assert "nothing to do" in home.refusal("backfill")
    assert "need --metrics" in home.refusal("backfill", "--until", "today", env=receiver.env)
    assert "is not a date" in home.refusal("backfill", "--metrics", "x", "--until", "soon")
    assert "cannot write to" in home.refusal("backfill", "--metrics", in_the_way / "history")
