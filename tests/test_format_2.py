"""A ledger that release 0.2.0 wrote. Every later release must pass these tests unchanged.

Its `serve` pushed deltas, and the receiver was down while `blog-late` spent its $16.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.kit.home import eventually

FIXTURE = Path(__file__).with_name("format_2")
TOKENS = {"input": 500_178, "output": 0, "cache_read": 100_000, "cache_write": 200_000}


@pytest.fixture
def stored(home):
    """A home with the ledger and the price table that it was written under, and no session."""
    home.state.mkdir(parents=True)
    shutil.copy(FIXTURE / "ledger.sqlite3", home.state)
    home.configure('[pricing."gateway/*"]\ninput = 2\noutput = 10\n')
    return home


def costs(home, by):
    return {name: row["cost_usd"] for name, row in home.rows(by).items()}


def test_its_totals_stand_with_the_session_files_gone(stored):
    totals = stored.totals()
    assert totals["tokens"] == TOKENS
    assert (totals["cost_usd"], totals["estimated_usd"], totals["unpriced_calls"]) == (35.6, 1, 1)
    assert (totals["sessions"], totals["prompts"], totals["compactions"]) == (5, 8, 1)
    assert totals["tool_calls"] == {"bash": 1, "bg_wait": 1, "read": 6, "subagent": 2}
    assert costs(stored, "day") == {"2026-08-25": 15.6, "2026-08-26": 4, "2027-01-04": 16}
    assert costs(stored, "project") == {"shop": 15.6, "blog": 20}
    assert costs(stored, "branch") == {"fix/cart": 15.6, "unknown": 20}
    chat = stored.rows("session")["shop-chat"]
    assert (chat["name"], chat["direct_usd"], chat["inclusive_usd"]) == ("Fix the cart", 3.1, 11.6)


def test_its_causes_and_anomalies_stand(stored):
    why = stored.json("why")
    assert sum(cause["cost_usd"] for cause in why["causes"]) == pytest.approx(35.6)
    misses = why["cache_misses"]
    assert (misses["count"], misses["tokens"], misses["cost_usd"]) == (1, 100_000, 1)
    blog = stored.json("session", "blog-chat")
    assert len(blog["runs"]) == 2
    assert "tool_loop" in [anomaly["rule"] for anomaly in blog["anomalies"]]


def test_its_counters_and_days_stand(stored):
    metrics = stored.metrics()
    assert metrics.total("pi_tokens_total", host="laptop") == sum(TOKENS.values())
    assert metrics.by("pi_cost_usd_total", "pricing") == {"reported": 34.6, "estimated": 1}
    assert metrics.total("pi_tool_duration_seconds_sum", tool="bash") == 0.007
    assert metrics.by("pi_day_cost_usd", "month") == {"2026-08": 19.6, "2027-01": 16}


def test_what_it_had_not_sent_goes_out_once(stored, receiver):
    env = receiver.env | {"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "delta"}
    sidecar = stored.serve(**env)
    eventually(lambda: receiver.pushes and receiver.received)
    sidecar.stop()
    stored.serve(**env).stop()

    assert [point.as_double for point in receiver.points("pi.cost.usd", receiver.pushes)] == [16]
    assert [span.name for span in receiver.received if "chat" in span.name] == ["chat large"]


def test_its_calls_can_still_be_repriced(stored):
    stored.configure('[pricing."gateway/*"]\ninput = 6\noutput = 10\n')
    assert stored.totals()["estimated_usd"] == 3


def test_files_that_come_back_add_only_what_is_new(stored):
    stored.sessions.mkdir(parents=True)
    for name in ("shop.jsonl", "forgotten.jsonl"):
        shutil.copy(FIXTURE / name, stored.sessions)
    usage = {"input": 1, "output": 0, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": 32}}
    entry = {"type": "usage", "timestamp": "2026-08-27T12:00:00.000Z", "kind": "x", "usage": usage}
    with (stored.sessions / "shop.jsonl").open("a") as file:
        file.write(json.dumps(entry) + "\n")

    assert stored.totals()["cost_usd"] == stored.metrics().total("pi_cost_usd_total") == 67.6
