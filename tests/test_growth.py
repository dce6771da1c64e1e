"""The work that a turn takes does not grow with history. `bench/growth.py` has the times."""

import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_pi.ledger import pending, rates
from otel_pi.ledger.settle import settle
from tests.kit import subagents
from tests.kit.books import Books
from tests.kit.sessions import Session, line
from tests.kit.work import assert_level, work_of

HOUR = 3_600_000


@pytest.mark.parametrize("delegate", [subagents.nicobailon, subagents.lite, subagents.gotgenes])
def test_a_turn_and_one_more_child_take_no_more_work_after_many_children(books, delegate):
    parent = Session(books.root)

    def one_more_child():
        parent.prompt(after=HOUR)
        return delegate(parent, 100, 0.25)

    def work_after(children):
        for _ in range(children):
            one_more_child()
            books.ingest.catch_up()
        parent.run()
        plain = work_of(books.ledger, lambda: books.ingest.catch_up([str(parent.path)]))
        written = [str(session.path) for session in (parent, one_more_child()) if session]
        return plain, work_of(books.ledger, lambda: books.ingest.catch_up(written))

    for small, large in zip(work_after(3), work_after(25), strict=True):
        assert_level(small, large)
    assert books.report()["totals"]["delegated_usd"] == 30 * 0.25


@pytest.mark.parametrize("delegate", [subagents.tintinweb, subagents.spooled])
def test_a_plain_turn_leaves_pooled_and_spooled_children_alone(books, delegate):
    parent = Session(books.root)

    def work_after(children):
        for _ in range(children):
            delegate(parent, 100, 0.25)
        parent.run()
        books.ingest.catch_up()
        parent.run()
        return work_of(books.ledger, lambda: books.ingest.catch_up([str(parent.path)]))

    assert_level(work_after(3), work_after(25))


def test_a_line_takes_no_more_work_after_many_that_were_read_one_by_one(books):
    session = Session(books.root)
    books.ingest.catch_up()

    def append():
        session.prompt(after=HOUR)
        books.ingest.catch_up([str(session.path)])

    early = [work_of(books.ledger, append) for _ in range(3)]
    for _ in range(150):
        append()
    assert_level(early[-1], work_of(books.ledger, append))


class UndoError(Exception):
    pass


def assert_as_if_settled_whole(ledger):
    def tables():
        return [
            *ledger.execute("SELECT * FROM sessions ORDER BY number"),
            *ledger.execute("SELECT key, owner, merged_group FROM statements ORDER BY key"),
            *ledger.execute("SELECT session, quarter, calls, input, round(cost, 9) FROM spend"),
        ]

    bit_by_bit = tables()
    with suppress(UndoError), ledger.writing():
        pending.relink(ledger, ledger.column("SELECT number FROM sessions"))
        settle(ledger, rates.StoredTariff(ledger))
        assert tables() == bit_by_bit
        raise UndoError


@settings(max_examples=20)
@given(st.randoms(use_true_random=False))
def test_settling_bit_by_bit_gives_what_settling_all_at_once_does(rng):
    with tempfile.TemporaryDirectory() as scratch, closing(Books(Path(scratch))) as books:
        family = [Session(books.root, live=False)]
        for number in range(1, 8):
            parent, delegate = rng.choice(family), rng.choice([*subagents.ALL, subagents.spooled])
            parent.at = max(session.at for session in family)
            family += filter(None, [delegate(parent, 100 * number, number / 8)])
        family.append(rng.choice(family).fork(live=False))
        unwritten = [(session, [*map(line, session.entries)]) for session in family]
        while unwritten := [(session, lines) for session, lines in unwritten if lines]:
            (session, lines), count = rng.choice(unwritten), rng.randint(1, 6)
            session.write(b"".join(lines[:count]))
            del lines[:count]
            books.ingest.catch_up()
            assert_as_if_settled_whole(books.ledger)
