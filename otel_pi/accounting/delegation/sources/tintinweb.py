"""@tintinweb/pi-subagents: costs without tokens, child files by name, and an optional pool."""

import re

from otel_pi.accounting.delegation import values
from otel_pi.accounting.delegation.parent_hint import ParentHint
from otel_pi.accounting.delegation.source import Mention, Source
from otel_pi.accounting.delegation.values import Json
from otel_pi.accounting.facts import Fact, Statement

NAME = "tintinweb"
POOL_TOOLS = ("Agent", "get_subagent_result", "steer_subagent")


def read(mention: Mention) -> list[Fact] | None:
    details, memory = mention.details, mention.parent.memory
    if mention.is_message("subagent-notification"):
        agents = [details, *values.tables(details.get("others"))]
        return [_statement(mention, agent, "id", "totalCost") for agent in agents if "id" in agent]
    launched = mention.is_tool("Agent") and "subagentType" in details
    # A bare `Agent` result could be anyone's, until this extension has shown itself.
    if not (launched or mention.is_tool(*(POOL_TOOLS if NAME in memory else POOL_TOOLS[1:]))):
        return None
    if not launched and "type" in details and "description" in details:
        return None
    memory[NAME] = ""
    facts: list[Fact] = []
    if launched and "agentId" in details:
        facts.append(_statement(mention, details, "agentId", "cost"))
    if mention.usage:
        # With `reportUsage` on, this is whatever any agent spent since the last such result.
        pool = mention.local("pool")
        facts.append(mention.statement(pool, mention.usage, run=mention.key, covers="source"))
    return facts


def _statement(mention: Mention, agent: Json, id_key: str, cost_key: str) -> Statement:
    agent_id = values.name(agent[id_key])
    usage = values.usage({"cost": agent.get(cost_key)})
    claim = f"{NAME}:{agent_id[:8]}"
    return mention.statement(
        mention.local(agent_id), usage, agent, claim=claim, covers="descendants"
    )


def parent_hint_in_name(name: str) -> ParentHint | None:
    found = re.fullmatch(r"(.+)#([0-9a-f]{8})", name)
    return ParentHint(NAME, f"{NAME}:{found[2]}", subagent=found[1]) if found else None


SOURCE = Source(NAME, read, rank=10, parent_hint_in_name=parent_hint_in_name)
