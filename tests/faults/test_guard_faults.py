"""Whatever becomes of the ledger, a session's own spend meets its limits."""

import os
import resource
import sqlite3
from contextlib import closing, contextmanager

import pytest
from filelock import FileLock

from tests.kit import subagents
from tests.kit.guard import guard
from tests.kit.home import eventually
from tests.kit.sessions import NOON, iso, now


@contextmanager
def locked(home):
    with closing(sqlite3.connect(home.ledger, isolation_level=None)) as ledger:
        ledger.execute("BEGIN IMMEDIATE")
        yield


def no_file_may_grow():
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def test_a_locked_ledger_hides_none_of_it_and_counts_none_twice(home):
    home.session(at=now() - 9000).run(cost=2)
    original = home.session(at=now() - 9000)
    original.run(cost=4)
    session = original.fork()
    session.prompt()
    subagents.herdr(session, 10, 1.0)
    with guard(home) as ask:
        assert ask(session)["spend_usd"] == {"session": 1, "daily": 7, "monthly": 7}
        with locked(home):
            subagents.gotgenes(session, 20, 8.0)
            session.reply(cost=16)
            answer = ask(session)
        assert answer["spend_usd"] == {"session": 25, "daily": 31, "monthly": 31}
        assert "is locked" in answer["notices"][0]["text"]
        assert ask(session)["spend_usd"] == answer["spend_usd"]


def test_with_fail_closed_a_verdict_on_stale_figures_blocks(home):
    home.configure("[guard]\nfail_closed = true\n")
    session = home.session(at=now() - 9000)
    session.run()
    with guard(home) as ask:
        assert ask(session)["action"] == "ok"
        with locked(home):
            session.run()
            assert "fail_closed" in ask(session)["reason"]
        assert ask(session)["action"] == "ok"


@pytest.mark.parametrize("is_saved", [True, False])
@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_full_disk_hides_none_of_it(home, has_ledger, is_saved):
    if has_ledger:
        home.run("report")
    session = home.session(at=now() - 9000, live=is_saved)
    with guard(home, preexec_fn=no_file_may_grow) as ask:
        for action, spent in (("downgrade", 6), ("block", 12)):
            session.run(cost=6)
            answer = ask(session) if is_saved else ask.unsaved(session)
            assert (answer["action"], answer["spend_usd"]["daily"]) == (action, spent)


@pytest.mark.parametrize("is_saved", [True, False])
@pytest.mark.parametrize("how", ["exclude", "forget", "forget before"])
def test_a_session_that_is_kept_out_still_meets_its_limit(home, how, is_saved):
    home.configure('exclude = ["shop"]' * (how == "exclude"))
    session = home.session(at=now() - 9000, live=is_saved)
    session.run(cost=6)
    with guard(home) as ask:
        judge = ask if is_saved else ask.unsaved
        judge(session)
        if how != "exclude":
            home.run(
                "forget",
                *[session.id] if how == "forget" else ["--before", iso(now())[:19]],
                "--yes",
            )
        session.at = now() + 1000
        session.run(cost=6)
        answer = judge(session)
        assert (answer["action"], answer["status"][:6]) == ("block", "$12.00")
    if how != "forget before":
        assert home.totals()["cost_usd"] == 0
        assert list(home.state.glob("spool/*.jsonl")) == []


@pytest.mark.parametrize("was_copied_today", [False, True])
def test_a_first_verdict_needs_only_this_months_files_and_the_rest_follow(home, was_copied_today):
    old = [home.session(at=NOON + place) for place in range(300)]
    for session in old:
        session.run(cost=20)
        os.utime(session.path, None if was_copied_today else (NOON / 1000, NOON / 1000))
    home.session(at=now() - 9000).run(cost=2)
    fork = old[0].fork(at=now() - 9000)
    fork.run(cost=1)

    def sessions_read():
        with closing(sqlite3.connect(home.ledger)) as ledger:
            return ledger.execute("SELECT id FROM sessions ORDER BY number").fetchall()

    with guard(home) as ask:
        assert ask(fork)["spend_usd"] == {"session": 1, "daily": 3, "monthly": 3}
        eventually(lambda: len(sessions_read()) == 302)
    assert (fork.id,) in sessions_read()[:2]
    assert home.totals()["cost_usd"] == 6003


def test_a_verdict_overtakes_a_command_that_is_stuck(home):
    session = home.session(at=now() - 9000)
    session.run()
    with guard(home) as ask:
        ask(session)
        with FileLock(home.state / "config.lock"):
            ask.send(session, "command", id="slow", name="budget", words="off")
            assert ask(session, id="verdict")["id"] == "verdict"
        assert ask.receive()["id"] == "slow"
