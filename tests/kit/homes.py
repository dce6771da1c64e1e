"""Random homes, with the calls that went into them."""

from typing import NamedTuple
from unittest import mock

from tests.kit import subagents
from tests.kit.explain import compact, record
from tests.kit.sessions import Session, usage


class Tree(NamedTuple):
    root: Session
    cost: float
    lower_bound: bool


def _unpriced(session):
    session.run(50, 0, model="unlisted")


def _unrecorded(session):
    session.run(usage=None)


def _torn(session):
    session.write(b'{"type":"message","mess\n')


def _failed_compaction(session):
    record(session, "compaction_failed", reason="manual", aborted=False)


def _silent_subagent(session):
    session.use("subagent", {"mode": "single", "backgroundTaskId": session.leaf, "results": []})


UNKNOWNS = [_unpriced, _unrecorded, _torn, _failed_compaction, _silent_subagent]


PRICES = """
[pricing]
"gateway/*" = { input = 1000, output = 0 }
"free/*" = { input = 0, output = 0 }
"""


@mock.patch.object(Session, "CALLING_REPLY", {"provider": "free"})
def random_tree(rng, folder, at):
    """A root and its subagents. Its cost holds under `PRICES`."""
    root, cost = Session(folder, at=at, cwd=f"/work/{rng.choice('abc')}"), 0.0
    if rng.random() < 0.3:
        # A fork whose original was never read.
        original = Session(folder, at=at - 5000, live=False)
        original.run(10, 4.0)
        root.path.unlink()
        root, cost = original.fork(at=at), 4.0
    root.run(10, 1.0)
    family, cost = [root], cost + 1.0
    for _ in range(rng.randint(0, 4)):
        member, amount = rng.choice(family), rng.randint(1, 16) / 8
        member.at = max(session.at for session in family)
        match rng.choice(["reply", "compaction", "estimate", "subagent"]):
            case "reply":
                member.run(10, amount)
            case "compaction":
                compact(member, usage=usage(10, amount))
            case "estimate":
                member.run(round(amount * 1000), 0, provider="gateway")
            case "subagent":
                sources = [source for source in subagents.ALL if source is not subagents.tintinweb]
                # Equal figures at the same moment would rightly be taken for one call.
                tokens = rng.randrange(100, 100_000)
                family += filter(None, [rng.choice(sources)(member, tokens, amount)])
        cost += amount
    if is_lower_bound := rng.random() < 0.5:
        rng.choice(UNKNOWNS)(rng.choice(family))
    return Tree(root, cost, is_lower_bound)
