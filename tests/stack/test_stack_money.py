"""The Spend board against `otel-pi report`, through the stack's first start and what follows."""

import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from tests.kit import subagents
from tests.kit.home import Home
from tests.kit.sessions import now, usage
from tests.kit.stack import Stack, noon_zone, settles

DAY = 86_400_000
HOURS_EAST, ZONE = noon_zone()
# An interval short enough to wait for; it changes nothing else.
QUICK = {"OTEL_METRIC_EXPORT_INTERVAL": "500"}


def fill(home, zone, days):
    """Work on most days, some of it just either side of midnight. Old projects fall idle."""
    chance = random.Random(days)
    midnight = datetime.now(ZoneInfo(zone)).replace(hour=0, minute=0, second=0, microsecond=0)
    for ago in range(days, -1, -1):
        if ago % 7 == 3:
            continue
        for minutes in (0, 9 * 60) if ago == 0 else (0, chance.randrange(1400), 1439.9):
            at = int((midnight + timedelta(days=-ago, minutes=minutes)).timestamp() * 1000)
            project = chance.choice(["shop", 'a "quoted" blog', f"era-{ago // 20}"])
            session = home.session(at=at, cwd=f"/work/{project}")
            provider = chance.choice(["acme", "acme", "openai-codex"])
            cost = round(chance.uniform(0.01, 9), 2)
            session.run(provider=provider, usage=usage(100, cost, cacheRead=300, output=50))
            if minutes == 0:
                subagents.pi_example(session, 10, 0.25)


def report(home, key="cost_usd", *arguments):
    return round(home.totals(*arguments)[key], 2)


def cents_by(pairs):
    sums = Counter()
    for key, cost in pairs:
        sums[key] += float(cost)
    return {key: round(cost, 2) for key, cost in sums.items()}


def rows(home, by, *arguments):
    found = home.json("report", "--by", by, *arguments)["rows"]
    return cents_by((row["id"], row["cost_usd"]) for row in found)


def table(stack, title, label, **options):
    found = stack.prometheus.show("spend", title, **options)
    return cents_by((row["metric"][label], row["value"][1]) for row in found)


def by_day(stack, zone=HOURS_EAST, **options):
    return cents_by(
        (f"{datetime.fromtimestamp(at + zone * 3600, UTC):%Y-%m-%d}", value)
        for series in stack.prometheus.show("spend", "By day", zone=zone, **options)
        for at, value in series["values"]
    )


def this_month():
    return "--since", f"{datetime.now(ZoneInfo(ZONE)):%Y-%m}"


def assert_board_equals_report(stack, home):
    def cents(title):
        return stack.prometheus.cents(title, host="local")

    settles(lambda: cents("Today"), report(home, "cost_usd", "--since", "today"))
    assert cents("This month") == report(home, "cost_usd", *this_month())
    assert cents("On subscriptions this month") == report(home, "subscription_usd", *this_month())
    assert cents("Delegated this month") == report(home, "delegated_usd", *this_month())
    assert by_day(stack, host="local") == rows(home, "day")
    assert table(stack, "By month", "month", host="local") == rows(home, "month")
    assert table(stack, "By project", "project", host="local") == rows(
        home, "project", *this_month()
    )
    assert table(stack, "By model", "model", host="local") == rows(home, "model", *this_month())


@pytest.fixture(scope="module")
def laptop(tmp_path_factory):
    """A second host, in a zone that changes its clocks. It went off on the 10th of last month."""
    home = Home(tmp_path_factory.mktemp("laptop"))
    home.env |= {"TZ": "America/New_York", "OTEL_PI_HOST_LABEL": "laptop"}
    fill(home, "America/New_York", days=330)
    first = datetime.now(ZoneInfo("America/New_York")).replace(day=1, hour=12)
    home.last_day = (first - timedelta(days=1)).replace(day=10)
    return home


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("user"))
    home.env["TZ"] = ZONE
    fill(home, ZONE, days=70)
    yield home
    home.close()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, user, laptop):
    """A first `docker compose up`, as far as Prometheus's start."""
    stack = Stack(tmp_path_factory.mktemp("stack"), HOME=str(user.path), TZ=ZONE)
    stack.run("history-write")
    stack.run("history-load")
    # In two parts, as when a gap is filled, and the second part twice.
    until, split = laptop.last_day, laptop.last_day - timedelta(days=45)
    second = "--since", f"{split + timedelta(days=1):%F}", "--until", f"{until:%F}"
    for dates in (("--until", f"{split:%F}"), second, second):
        laptop.run("backfill", "--metrics", stack.volume("history"), *dates)
        stack.run("history-load")
    try:
        stack.start("prometheus", "collector")
        yield stack
    finally:
        stack.close()


@pytest.fixture
def serve(stack, user):
    def start():
        sidecar = user.serve(**stack.environment("sidecar") | QUICK)
        started = time.time()
        last_push = "timestamp(pi_sidecar_build_info)"
        settles(lambda: (stack.prometheus.value(last_push) or 0) > started, True)
        return sidecar

    yield start
    user.close()


def test_the_board_opens_on_past_months(stack, user):
    assert_board_equals_report(stack, user)
    assert stack.prometheus.value("count(ALERTS)") is None
    assert not list(stack.volume("history").iterdir())


def test_token_panels_count_loaded_history_exactly(stack, user):
    shown = stack.prometheus.show("spend", "Tokens", host="local")
    counted = sum(float(value) for series in shown for _, value in series["values"])
    tokens = user.totals()["tokens"]
    prompt = sum(tokens.values()) - tokens["output"]
    (rate,) = stack.prometheus.show("spend", "Cache hit rate", host="local")

    assert counted == sum(tokens.values())
    assert float(rate["value"][1]) == pytest.approx(tokens["cache_read"] / prompt)


@pytest.mark.parametrize("browser_hours_east", [-8, 0, 9])
def test_days_are_the_hosts_own_in_any_browser(stack, laptop, browser_hours_east):
    expected = rows(laptop, "day", "--until", f"{laptop.last_day:%Y-%m-%d}")

    assert by_day(stack, browser_hours_east, host="laptop", since="340d") == expected


def test_a_host_that_stops_mid_month_keeps_that_month_and_carries_nothing_over(stack, laptop):
    stopped = laptop.last_day
    spent = report(laptop, "cost_usd", "--since", f"{stopped:%Y-%m}", "--until", f"{stopped:%F}")
    on_the_25th = {"host": "laptop", "at": stopped.replace(day=25).timestamp()}

    assert stack.prometheus.cents("This month", **on_the_25th) == spent
    assert stack.prometheus.cents("Today", **on_the_25th) is None
    assert stack.prometheus.cents("This month", host="laptop") is None


def test_history_joins_the_live_series_without_a_gap_or_a_spike(stack, user, serve):
    serve()

    for name in ("pi_cost_usd_total", "pi_tokens_total"):
        found = stack.prometheus.query(f'{name}{{host="local"}}[100d]')
        first_push = stack.prometheus.query("pi_sidecar_build_info[1h]")[0]["values"][0][0]
        assert found
        for series in found:
            samples = [(at, float(value)) for at, value in series["values"]]
            past = [sample for sample in samples if sample[0] < first_push]
            (ended, last), (began, first) = past[-1], samples[len(past)]
            assert began - ended < 300
            assert first == pytest.approx(last, abs=1e-6)
            assert all(a[1] <= b[1] for a, b in pairwise(samples))


def test_new_spend_and_a_restart_of_everything_leave_the_board_exact(stack, user, serve):
    sidecar = serve()
    session = user.session(at=now() - 5000)
    session.run(cost=1.25)
    subagents.pi_example(session, 10, 0.5)
    settles(lambda: stack.prometheus.cents("Last hour"), 1.75)
    assert_board_equals_report(stack, user)

    sidecar.kill()
    stack.stop("collector", "prometheus")
    session.run(cost=2)
    blocks = sorted(stack.volume("metrics").iterdir())
    stack.run("history-write")
    stack.run("history-load")
    assert sorted(stack.volume("metrics").iterdir()) == blocks
    stack.start("prometheus", "collector")
    sidecar = serve()
    settles(lambda: stack.prometheus.cents("Last hour"), 3.75)
    assert_board_equals_report(stack, user)

    sidecar.stop()
    later = time.time() + 3 * 3600
    assert stack.prometheus.cents("Today", at=later, host="local") == report(
        user, "cost_usd", "--since", "today"
    )
