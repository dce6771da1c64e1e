"""The guard's answers, asked for over its standard input as the extension does."""

import pytest

from tests.kit.guard import guard, model
from tests.kit.sessions import now


def test_a_verdict_sees_what_others_have_just_written_and_its_own_file_anywhere(home):
    busy = home.session(at=now())
    busy.run(cost=1)
    own = home.session(home.path / "elsewhere", at=now())
    own.run(cost=0.5)
    with guard(home) as ask:
        assert ask(own)["spend_usd"] == {"session": 0.5, "daily": 1.5, "monthly": 1.5}
        busy.run(cost=2)
        home.session(at=now()).run(cost=4)
        home.session(home.sessions / "--new-project--", at=now()).run(cost=8)
        home.session(busy.stem / "run-0", at=now()).run(cost=16)
        own.run(cost=0.5)
        assert ask(own)["spend_usd"] == {"session": 1, "daily": 32, "monthly": 32}
    own.run(cost=1)
    assert home.totals()["cost_usd"] == 33


def test_the_estimate_follows_the_cache_share_and_the_length_of_replies(home):
    home.configure("[budget.session]\nblock = 0.01\n")
    cached = {"model": "large", "input": 1000, "cacheRead": 9000}
    recent = [cached | {"output": 100}, cached | {"output": 300}]
    with guard(home) as ask:
        first = ask(promptTokens=100_000)
        assert "(about $1.10) would take session spend to $1.10" in first["reason"]
        assert first["standing"] is None
        assert "about $0.20" in ask(promptTokens=100_000, recent=recent)["reason"]
        assert "about $1.01" in ask(promptTokens=100_000, recent=recent, kind="summary")["reason"]
        assert "about $0.10" in ask(promptTokens=100_000, kind="warming")["reason"]
        assert ask(promptTokens=100_000, model=model("gw/new", 0))["action"] == "ok"

        home.configure('[budget.session]\nblock = 1\n[pricing."gw/*"]\ninput = 20\noutput = 0\n')
        assert "about $2.00" in ask(promptTokens=100_000, model=model("gw/new", 0))["reason"]


def test_a_downgrade_takes_the_named_model_then_the_preferred_then_the_cheapest(home):
    models = [model("acme/large"), model("acme/medium", 3), model("acme/small", 1)]
    models += [model("acme/narrow", 0.1, 60_000), model("acme/unpriced", 0), model("acme/auto", -1)]
    models += [model("acme/huge", 20), model("far/cheap", 0.5), model("far/fair", 2)]
    with guard(home) as ask:
        for setting, expected in {
            "": "acme/small",
            'model = "medium"': "acme/medium",
            'model = "far/fair"\nprefer_providers = ["far"]': "far/fair",
            'prefer_providers = ["far"]': "far/cheap",
            'prefer_providers = ["absent"]': "acme/small",
            'model = "fair"': "acme/small",
            'model = "narrow"': "acme/small",
            'model = "huge"': "acme/small",
            'model = "large"': None,
            "enabled = false": None,
        }.items():
            home.configure(f"[budget.daily]\ndowngrade = 0\n[budget.downgrade]\n{setting}\n")
            target = ask(op="downgrade", models=models, promptTokens=50_000).get("target")
            assert (target and "{provider}/{id}".format_map(target)) == expected, setting

        home.configure("[budget.daily]\ndowngrade = 0\n")
        cheapest = ask(op="downgrade", models=models, promptTokens=50_000, model=models[2])
        assert cheapest["target"] is None
        assert "no cheaper model fits" in cheapest["notices"][0]["text"]


def test_settings_turn_off_notices_and_the_status_line(home):
    session = home.session(at=now())
    session.run(cost=3)
    with guard(home) as ask:
        loud = ask(session, model=model("gw/new", 0), contextTokens=50, window=200)
        assert len(loud["notices"]) == 2
        assert loud["status"] == "ctx 25% · $3.00 · budget: warn"

        home.configure('[budget.notify]\nwarn = false\nunpriced = false\n[guard]\nstatus = "off"')
        quiet = ask(session, model=model("gw/new", 0))
        assert (quiet["action"], quiet["notices"], quiet["status"]) == ("warn", [], "")


def test_no_limit_stops_a_request_on_a_subscription(home):
    home.configure("[budget.daily]\nblock = 0\n")
    with guard(home) as ask:
        assert ask()["action"] == "block"
        assert ask(model=model("kimi-coding/large"))["action"] == "ok"


def test_a_mistake_in_the_config_lifts_no_limit_even_for_the_next_pi(home):
    home.configure("[budget.daily]\nblock = 0\n")
    with guard(home) as ask:
        assert "failure" in ask(op="nonsense")
        assert ask()["action"] == "block"
    home.configure("[budget.daily]\nblock = 0\n[pricing")
    with guard(home, "--budget-config", home.path / "absent.toml") as ask:
        answer = ask()
    assert answer["action"] == "block"
    broken, absent = (notice["text"] for notice in answer["notices"])
    assert "not valid TOML" in broken
    assert "does not exist" in absent


@pytest.mark.parametrize("alerts", [True, False])
def test_the_summary_fits_pis_widget_and_names_anomalies_unless_told_not_to(home, alerts):
    session = home.session(at=now())
    session.run(stopReason="length", tokens=900_000)
    with guard(home) as ask:
        lines = ask(session, "summary", alerts=alerts)["text"].splitlines()
    assert len(lines) <= 10
    assert any("▲ output" in line for line in lines) == alerts
