"""Where each part of the context comes from, and what to call it outside this machine."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from otel_pi.accounting.context.intake import LOCAL, SKILL
from otel_pi.accounting.context.prompt import CONTEXT_FILE, INSTRUCTIONS, Item
from otel_pi.accounting.facts import TOOL
from otel_pi.sessions.entries import BUILTIN_TOOLS
from otel_pi.text import UNKNOWN

BUILTIN = "builtin"
BUILTIN_SECTIONS = frozenset(
    {INSTRUCTIONS, "preamble", "tools", "rules", "docs", "project_context", "skills"}
    | {"model", "cwd", "codemode", "mcp_servers"}
)
# Pi's section for the user's own `APPEND_SYSTEM.md`.
ADDENDUM = "addendum"

# Anything else, such as a path or an address with a password, must not become a label.
_SOURCE = re.compile(r"builtin|auto|local|(npm|mcp):@?\w[\w. /-]*|git:\w[\w./~-]*")
_MCP_TOOL = re.compile(r"mcp__(.+?)__.+")
_IN_AGENT_FOLDER = re.compile(r".*(/\.[\w-]+/agent/[^/]+)")


class Installed(Protocol):
    """What is installed for a session's agent and project."""

    def source_of_tool(self, name: str) -> str: ...
    def source_of_skill(self, location: str) -> str: ...


class Sources(NamedTuple):
    installed: Installed
    # By name, as the Pi extension recorded them.
    tools: Mapping[str, str]
    skills: Mapping[str, str]

    def of_tool(self, name: str) -> str:
        if (recorded := self.tools.get(name)) and _SOURCE.fullmatch(recorded):
            return recorded
        if name in BUILTIN_TOOLS:
            return BUILTIN
        if server := _MCP_TOOL.fullmatch(name):
            return f"mcp:{server[1]}"
        return self.installed.source_of_tool(name)

    def of_skill(self, name: str, location: str) -> str:
        recorded = self.skills.get(name, "")
        return recorded if _SOURCE.fullmatch(recorded) else self.installed.source_of_skill(location)

    def of(self, item: Item) -> str:
        if item.kind == TOOL:
            return self.of_tool(item.name)
        if item.kind == SKILL:
            return self.of_skill(item.name, item.location)
        if item.kind == CONTEXT_FILE or item.name == ADDENDUM:
            return LOCAL
        return BUILTIN if item.name in BUILTIN_SECTIONS else UNKNOWN


def label_of(item: Item, cwd: str) -> str:
    """A context file is named by its place relative to the project, with no folder's name."""
    if item.kind != CONTEXT_FILE:
        return item.name
    path = item.name.replace("\\", "/")
    if found := _IN_AGENT_FOLDER.fullmatch(path):
        return f"~{found[1]}"
    *folders, name = path.split("/")
    project = cwd.replace("\\", "/").rstrip("/").split("/")
    if folders and project[: len(folders)] == folders:
        return "../" * (len(project) - len(folders)) + name
    return f".../{name}"
