"""A ledger that release 0.1.0 wrote. Every later release must pass these tests unchanged."""

import json
import shutil
from pathlib import Path

import pytest

FIXTURE = Path(__file__).with_name("format_1")
TOKENS = {"input": 500_496, "output": 20, "cache_read": 3000, "cache_write": 400}


@pytest.fixture
def stored(home):
    """A home with the ledger and the price table that it was written under, and no session."""
    home.state.mkdir(parents=True)
    shutil.copy(FIXTURE / "ledger.sqlite3", home.state)
    home.configure('[pricing."gateway/*"]\ninput = 2\noutput = 10\n')
    return home


def test_its_totals_stand_with_the_session_files_gone(stored):
    totals = stored.totals()
    assert totals["tokens"] == TOKENS
    assert (totals["cost_usd"], totals["estimated_usd"], totals["unpriced_calls"]) == (16.875, 1, 1)
    assert (totals["sessions"], totals["prompts"], totals["compactions"]) == (4, 5, 1)
    assert (totals["tool_calls"]["bash"], totals["tool_errors"]) == (1, {"read": 1})
    days = {day: row["cost_usd"] for day, row in stored.rows("day").items()}
    assert days == {"2026-08-25": 15.875, "2026-08-26": 1}
    roots = {
        id_: (r["direct_usd"], r["inclusive_usd"]) for id_, r in stored.rows("session").items()
    }
    assert roots == {"shop-chat": (3.5, 11.875), "shop-fork": (4, 4), "blog-chat": (1, 1)}


def test_its_counters_and_runs_stand(stored):
    metrics = stored.metrics()
    assert metrics.by("pi_tokens_total", "type", host="laptop") == TOKENS
    assert metrics.by("pi_cost_usd_total", "pricing") == {"reported": 15.875, "estimated": 1}
    assert metrics.total("pi_tool_duration_seconds_sum", tool="bash") == 0.007
    assert len(stored.json("session", "blog-chat")["runs"]) == 2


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

    assert stored.totals()["cost_usd"] == stored.metrics().total("pi_cost_usd_total") == 48.875
