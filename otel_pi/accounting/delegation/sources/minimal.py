"""@ian-pascoe/pi-minimal-subagents: a registry in the root session, and marked child files."""

from otel_pi.accounting.delegation import values
from otel_pi.accounting.delegation.parent_hint import ParentHint
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.delegation.values import Json
from otel_pi.accounting.facts import Fact

NAME = "minimal-subagents"


def read(mention: Mention) -> list[Fact] | None:
    data = mention.details
    if mention.form == "tool" and "agent_id" in data and "turn_id" in data:
        return [] if mention.name.startswith("subagent") else None
    if not mention.is_data(f"{NAME}.registry"):
        return None
    if data.get("version") != 2 or data.get("root_session_id") != mention.parent.id:
        return []
    if data.get("event") == "agent-created":
        agent = values.table(data.get("agent"))
        link_key = _link_key(mention.parent.id, agent.get("agent_id"))
        model = values.name(values.table(agent.get("launch_contract")).get("model"))
        mention.parent.memory[link_key] = model
        file = values.path(agent.get("session_file"))
        return [
            mention.statement(link_key, about=agent | {"model": model}, claim=link_key, follow=file)
        ]
    if data.get("event") == "turn-settled":
        turn = values.table(data.get("result"))
        link_key = _link_key(mention.parent.id, turn.get("agent_id"))
        about = turn | {"model": mention.parent.memory.get(link_key)}
        usage, run = values.usage(turn.get("usage")), values.name(turn.get("turn_id"))
        return [mention.statement(link_key, usage, about, run=run, claim=link_key)]
    return []


def parent_hint_in_data(custom_type: str, data: Json) -> ParentHint | None:
    if custom_type != f"{NAME}.identity":
        return None
    root = values.name(data.get("original_root_session_id"))
    agent = values.name(data.get("canonical_agent_id"))
    return ParentHint(NAME, _link_key(root, agent), root, agent)


def _link_key(root_id: str, agent_id: object) -> str:
    return f"{NAME}:{root_id}:{values.name(agent_id)}"


SOURCE = Source(NAME, read, rank=70, parent_hint_in_data=parent_hint_in_data)
