"""Work out which session is whose child. The answer depends on what is known, not on its order.

Session A's tool result claims the file of B, and C's file lies in the folder named after B's.

1. Each claim is looked up by its link key, which finds B.
2. Groups of statements that claim one file are merged, since they tell of the same work.
3. Each session takes the first parent that makes no cycle: the session whose folder it lies in
   (C's is B), the one that claimed it (B's is A), the one that a hint in its file names, or the one
   in its header, if that was in a run when it began.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from otel_pi.accounting.delegation import link_keys
from otel_pi.accounting.delegation.parent_hint import ParentHint
from otel_pi.accounting.delegation.succession import RunState
from otel_pi.accounting.forest import Forest
from otel_pi.clock import DAY
from otel_pi.text import well_formed

# From a session's number and a time.
RunStateLookup = Callable[[int, int], RunState]


class SessionNode(Struct, gc=False):
    number: int
    id: str
    cwd: str
    started: int
    # The header's `parentSession` as a link key, or empty if the file begins as a fork does.
    named_parent: str
    parent_hint: ParentHint | None
    paths: list[str]


class Claim(NamedTuple):
    at: int
    session: int
    group: str
    link_key: str
    source: str
    subagent: str
    tool_result_key: int
    # The statement's.
    key: int


class Link(Struct, frozen=True, gc=False):
    parent: int | None
    root: int
    source: str
    subagent: str
    # The group whose statements repeat this session's replies, its owner, and the tool result.
    group: str = ""
    claimant: int | None = None
    tool_result_key: int = 0
    # The session in its header, while that may yet turn out to have been in a run, or not.
    may_follow: int | None = None


class Tree(NamedTuple):
    links: dict[int, Link]
    # For each group, the group that it is merged into and the session that owns that one.
    owners: dict[str, tuple[str, int]]


class Tie(NamedTuple):
    """A link key that a session has, or that it or one of its statements seeks."""

    link_key: str
    sought: bool
    session: int
    statement: int = 0


class _Finder:
    """Finds sessions by link key."""

    def __init__(self, nodes: Sequence[SessionNode], claims: Sequence[Claim]) -> None:
        self._nodes = {node.number: node for node in nodes}
        sought = {claim.link_key for claim in claims} | {node.named_parent for node in nodes}
        sought.update(key for node in nodes if node.parent_hint for key in _hinted_parents(node))
        self._exact = _index(nodes, sought)
        self._claimed = {n.number for claim in claims for n in self._exact.get(claim.link_key, ())}
        by_path = {path: node.number for node in nodes for path in node.paths}
        self._enclosing = cache(partial(_enclosing, by_path=by_path))
        self._loose: dict[str, list[SessionNode]] = defaultdict(list)
        if any(link_keys.names_a_place(key) and key not in self._exact for key in sought):
            for link_key in filter(link_keys.names_a_place, self._exact):
                for loose in _loose_keys(link_key):
                    self._loose[loose] += self._exact[link_key]

    def around(self, node: SessionNode) -> int | None:
        for path in node.paths:
            if found := self._enclosing(_folder(path)):
                return found
        return None

    def named(self, link_key: str, child: SessionNode) -> int | None:
        matches = self._exact.get(link_key) or self._loose.get(
            link_keys.wherever_moved(link_key), []
        )
        nearest = min(matches, key=lambda match: match.cwd != child.cwd, default=None)
        return nearest.number if nearest else None

    def claimed_by(self, claim: Claim) -> list[SessionNode]:
        if not claim.link_key or claim.link_key in self._exact:
            return self._exact.get(claim.link_key, [])
        # The claim may have been read from an export, while the child lies beside the original.
        claimant = self._nodes.get(claim.session)
        for other in link_keys.beside_each(claim.link_key, claimant.paths if claimant else ()):
            if other in self._exact:
                return self._exact[other]
        if moved := self._free(link_keys.wherever_moved(claim.link_key), claim):
            return moved
        if claimant is None or claim.at >= claimant.started:
            return []
        by_name = self._free(link_keys.by_name_alone(claim.link_key), claim)
        earlier = [node for node in by_name if 0 <= claim.at - node.started <= DAY]
        return earlier[-1:]

    def _free(self, loose_key: str, claim: Claim) -> list[SessionNode]:
        """A loose match gives way to any surer tie that the session has."""
        return [
            node
            for node in self._loose.get(loose_key, ())
            if node.number not in self._claimed and self.around(node) in (None, claim.session)
        ]


def build_tree(
    nodes: Sequence[SessionNode],
    claims: Iterable[Claim],
    run_state: RunStateLookup,
    placed: Mapping[int, int],
) -> Tree:
    """`placed` has the root of each node that is only there to be found, and gets no link."""
    oldest_first = sorted(nodes, key=lambda node: (node.started, node.id, node.cwd))
    claims = sorted(claims)
    finder = _Finder(oldest_first, claims)
    first_claims, owners = _merge_groups(claims, finder)
    # Newest first, so that in a cycle the oldest session is the one left without a parent.
    family: Forest[int] = Forest()
    links = {}
    for node in (node for node in reversed(oldest_first) if node.number not in placed):
        claim, around = first_claims.get(node.number), finder.around(node)
        if claim or around or node.parent_hint or node.named_parent:
            group, claimant = owners[claim.group] if claim else ("", None)
            link = _link(node, (around, claimant), finder, family, run_state)
            if claim and link.parent:
                link = replace(
                    link,
                    source=claim.source,
                    subagent=claim.subagent or link.subagent,
                    group=group,
                    claimant=claimant,
                    tool_result_key=claim.tool_result_key,
                )
            links[node.number] = link
        else:
            links[node.number] = Link(None, node.number, "", "")
    for number, link in links.items():
        top = family.top(number)
        if link.root != (root := placed.get(top, top)):
            links[number] = replace(link, root=root)
    return Tree(links, owners)


def _merge_groups(
    claims: Sequence[Claim], finder: _Finder
) -> tuple[dict[int, Claim], dict[str, tuple[str, int]]]:
    """Each child's first claim, and `Tree.owners`. A group is owned by whoever named it first."""
    merged: Forest[str] = Forest()
    first_claims: dict[int, Claim] = {}
    earliest: dict[str, Claim] = {}
    for claim in claims:
        earliest.setdefault(claim.group, claim)
        for child in finder.claimed_by(claim):
            if child.number != claim.session:
                other = first_claims.setdefault(child.number, claim)
                tops = merged.top(other.group), merged.top(claim.group)
                older, newer = sorted(tops, key=earliest.__getitem__)
                merged.hang(newer, older)
    tops_of = {group: merged.top(group) for group in earliest}
    return first_claims, {group: (top, earliest[top].session) for group, top in tops_of.items()}


def _link(
    node: SessionNode,
    surest: Iterable[int | None],
    finder: _Finder,
    family: Forest[int],
    run_state: RunStateLookup,
) -> Link:
    hint = node.parent_hint
    link = Link(None, 0, hint.source if hint else "", hint.subagent if hint else "")
    hinted = (finder.named(link_key, node) for link_key in _hinted_parents(node))
    if parent := next((p for p in (*surest, *hinted) if p and family.hang(node.number, p)), None):
        return replace(link, parent=parent)
    if not (named := node.named_parent and finder.named(node.named_parent, node)):
        return link
    # A hint says that the session is a subagent, even where it does not say whose.
    was_running, is_final = (True, True) if hint else run_state(named, node.started)
    is_child = was_running and family.hang(node.number, named)
    return replace(link, parent=named if is_child else None, may_follow=None if is_final else named)


def ties_of_session(node: SessionNode) -> Iterator[Tie]:
    """Apart from folders, only a key that one has and the other seeks can relate two sessions."""
    for had in _link_keys_of(node):
        yield from (Tie(link_key, False, node.number) for link_key in _loose_keys(had))
    for sought in filter(None, (*_hinted_parents(node), node.named_parent)):
        yield Tie(link_keys.wherever_moved(sought), True, node.number)


def ties_of_claim(claim: Claim, claimant: SessionNode) -> Iterator[Tie]:
    """It both has and seeks its group, which ties it to the group's other statements."""
    group = f"group:{claim.group}"
    yield Tie(group, False, claim.session, claim.key)
    sought = {group}
    if claim.link_key:
        spellings = {claim.link_key, *link_keys.beside_each(claim.link_key, claimant.paths)}
        sought.update(map(link_keys.wherever_moved, spellings))
        if claim.at < claimant.started and (name := link_keys.by_name_alone(claim.link_key)):
            sought.add(name)
    yield from (Tie(link_key, True, claim.session, claim.key) for link_key in sought)


def _loose_keys(link_key: str) -> set[str]:
    return {link_keys.wherever_moved(link_key), link_keys.by_name_alone(link_key)} - {""}


def _hinted_parents(node: SessionNode) -> list[str]:
    hint = node.parent_hint
    ids = (hint.parent_id, *hint.ancestor_ids) if hint else ()
    return [link_keys.of_id(session_id) for session_id in ids if session_id]


def _link_keys_of(node: SessionNode, is_sought: Callable[[str], bool] = lambda _: True) -> set[str]:
    """A path's link key is slow to make, so `is_sought` is first asked about its last part."""
    found = {node.parent_hint.link_key} if node.parent_hint else set()
    if is_sought(by_id := link_keys.of_id(node.id)):
        found.add(by_id)
    for path in node.paths:
        folder, _, name = well_formed(path).replace("\\", "/").rpartition("/")
        if is_sought(name):
            found.add(link_keys.of_path(path))
        if is_sought(folder.rpartition("/")[2]):
            found.add(link_keys.of_folder(folder))
    return found - {""}


def _index(nodes: Iterable[SessionNode], sought: set[str]) -> dict[str, list[SessionNode]]:
    wanted = sought | {
        link_key[link_key.rfind("/") + 1 :]
        .removeprefix(link_keys.PATH)
        .removeprefix(link_keys.FOLDER)
        for link_key in sought
    }
    by_link_key: dict[str, list[SessionNode]] = defaultdict(list)
    for node in nodes:
        for link_key in _link_keys_of(node, wanted.__contains__):
            by_link_key[link_key].append(node)
    return by_link_key


def _folder(path: str) -> str:
    return path[: max(path.rfind("/"), path.rfind("\\"), 0)]


def _enclosing(folder: str, by_path: dict[str, int]) -> int | None:
    """The session `D.jsonl` of the nearest folder `D`, from this one up."""
    while folder and folder + ".jsonl" not in by_path:
        folder = _folder(folder)
    return by_path.get(folder + ".jsonl")
