"""Delegate work as each extension records it.

Each function has `parent` delegate one child, and returns its session if it has a file. The child
makes one call of `tokens` tokens and `cost` dollars, whether or not its file is ever read.
"""

import uuid
from pathlib import Path

from tests.kit.sessions import Session, flat, usage


def _child(parent, tokens, cost, folder, opening=None, **options):
    child = Session(folder, at=parent.at + 1, live=parent.live, **options)
    if opening:
        child.entry(opening[0], **opening[1])
    child.run(tokens, cost, model="small")
    parent.at = child.at
    return child


def _beside(parent):
    """The top of the sessions folder, where a file's place says nothing about its parent."""
    return next(path for path in parent.path.parents if path.name == "sessions")


def _unique(parent):
    return uuid.uuid5(uuid.NAMESPACE_OID, f"{parent.id}{parent.leaf}").hex


def _message(parent, kind, details, text="Done."):
    parent.entry("custom_message", customType=kind, content=text, details=details)


def tool_usage(parent, tokens, cost):
    parent.use("consult", usage=usage(tokens, cost))


def usage_entry(parent, tokens, cost):
    parent.entry(
        "usage", kind="subagent", provider="acme", model="small", usage=usage(tokens, cost)
    )


def pi_example(parent, tokens, cost):
    result = {"agent": "scout", "model": "acme/small", "usage": flat(tokens, cost)}
    parent.use("subagent", {"mode": "single", "results": [result]})


def bacnh85(parent, tokens, cost):
    task = f"bg-{_unique(parent)}"
    parent.use("subagent", {"mode": "single", "backgroundTaskId": task, "results": []})
    for _ in range(2):
        _message(parent, "pi-subagent-complete", {"task_id": task, "usage": flat(tokens, cost)})


def archimedes(parent, tokens, cost):
    result = {"agent": "scout", "childSessionId": _unique(parent), "usage": flat(tokens, cost)}
    parent.use("subagent", {"results": [result], "progress": [{"cost": cost}]})


def lite(parent, tokens, cost):
    agent, about = _unique(parent)[:17], {"type": "Explore", "description": "Look"}
    parent.use("Agent", about, f"[Agent running]\n\nAgent ID: {agent}")
    for share in (0.5, 1):
        figures = {"input": int(tokens * share), "cost": cost * share}
        _message(
            parent,
            "subagent-result",
            about | figures,
            f'[Subagent "Explore" {agent[:8]} completed]',
        )


def nicobailon(parent, tokens, cost):
    run = _unique(parent)[:8]
    child = _child(parent, tokens, cost, parent.stem / run / "run-0", name="session.jsonl")
    result = {"index": 0, "agent": "scout", "usage": flat(tokens, cost)}
    parent.use("subagent", {"runId": run, "results": [result]}, usage=usage(tokens, cost))
    again = {"runId": run, "results": [result | {"sessionFile": str(child.path)}]}
    parent.use("bg_wait", {"mode": "management", "completions": [again]})
    return child


def tintinweb(parent, tokens, cost):
    agent = _unique(parent)[:17]
    opening = "session_info", {"name": f"Explore#{agent[:8]}"}
    child = _child(parent, tokens, cost, _beside(parent), opening, parentSession=str(parent.path))
    details = {"subagentType": "Explore", "agentId": agent, "cost": cost}
    parent.use("Agent", details, usage=usage(tokens, cost))
    return child


def gotgenes(parent, tokens, cost):
    return _child(parent, tokens, cost, parent.stem / "tasks", parentSession=parent.id)


def oira(parent, tokens, cost):
    folder = parent.path.parent / "subagents" / parent.id / _unique(parent) / "0"
    child = _child(parent, tokens, cost, folder)
    parent.use("subagents", {"delegationMode": "spawn", "usageSummary": flat(tokens, cost)})
    return child


def omp_task(parent, tokens, cost):
    name = f"Task{_unique(parent)[:6]}"
    child = _child(parent, tokens, cost, parent.stem, name=f"{name}.jsonl")
    parent.use("task", {"results": [{"id": name, "usage": usage(tokens, cost)}]})
    return child


def minimal(parent, tokens, cost):
    agent = _unique(parent)[:6]
    marker = {"original_root_session_id": parent.id, "canonical_agent_id": agent}
    opening = "custom", {"customType": "minimal-subagents.identity", "data": marker}
    child = _child(parent, tokens, cost, _beside(parent), opening)
    turn = {"agent_id": agent, "turn_id": f"{agent}:1", "usage": usage(tokens, cost)}
    data = {"version": 2, "root_session_id": parent.id, "event": "turn-settled", "result": turn}
    parent.entry("custom", customType="minimal-subagents.registry", data=data)
    return child


def j0k3r(parent, tokens, cost):
    child = _child(parent, tokens, cost, _beside(parent))
    task = {"id": f"subtask_{_unique(parent)}", "nested_session_path": str(child.path)}
    parent.use("subagent_status", {"task": task | {"attempt": 2, "usage": flat(0, cost / 2)}})
    _message(
        parent, "subagent-completion", {"task": {"id": task["id"], "usage": flat(tokens, cost)}}
    )
    return child


def ferris(parent, tokens, cost):
    folder = _beside(parent) / f"ferris-{_unique(parent)}"
    parent.use("subagent", {"background": True, "results": [{"runId": 1, "exitCode": -1}]})
    child = _child(parent, tokens, cost, folder)
    row = {"id": 1, "sessionDir": str(folder), "usage": flat(tokens, cost)}
    parent.use("subagent_status", {"runs": [row]})
    return child


def fabric(parent, tokens, cost):
    run = _unique(parent)
    child = _child(parent, tokens, cost, _beside(parent) / ".fabric", id=run)
    fields = {"id": run, "name": "map", "status": "done", "runner": "pi", "task": "t", "cwd": "/w"}
    text = "".join(f"{key}: '{value}'\n" for key, value in fields.items())
    parent.use("fabric_exec", text=f"{text}usage:\n  input: {tokens}\n  cost: {cost}\n")
    return child


def workflows(parent, tokens, cost):
    run = f"audit-{_unique(parent)[:8]}"
    opening = "session_info", {"name": f"workflow:{run} scan"}
    child = _child(parent, tokens, cost, _beside(parent), opening)
    parent.use("workflow", {"runId": run, "tokenUsage": flat(tokens, cost)})
    return child


def taskflow(parent, tokens, cost):
    phases = {"a": {"usage": flat(tokens, cost)}, "b": {"usage": flat(9, 9), "cacheHit": "yes"}}
    parent.use("taskflow", {"state": {"runId": f"flow-{_unique(parent)}", "phases": phases}})


def herdr(parent, tokens, cost):
    child = _child(parent, tokens, cost, _beside(parent))
    parent.use("subagent", {"status": "started", "sessionFile": str(child.path)})
    return child


def henry(parent, tokens, cost, temp=None):
    folder = Path(temp or _beside(parent)) / f"pi-subagent-direct-{_unique(parent)}"
    child = _child(parent, tokens, cost, folder, name="session.jsonl")
    parent.use("delegate_task", {"sessionFile": str(child.path)})
    return child


def better(parent, tokens, cost, temp=None):
    run = f"sa_{_unique(parent)[:8]}_1"
    folder = Path(temp or _beside(parent)) / "pi-better-subagents/sessions" / run
    child = _child(parent, tokens, cost, folder, id=run)
    parent.use("subagent_spawn", text=f"Subagent launched: scout id={run} (pid 7).")
    return child


def spooled(parent, tokens, cost, meanwhile=lambda: None):
    """Pi's example, whose child is not saved, and so has only the guard's spool."""
    parent.reply(1, 0.0, calls=["subagent"], **parent.CALLING_REPLY)
    data = {"parent": {"id": parent.id, "tools": [parent.unanswered[0]["id"]]}}
    opening = "custom", {"customType": "otel-pi-spool", "data": data}
    child = _child(parent, tokens, cost, _beside(parent), opening)
    meanwhile()
    result = {"agent": "scout", "model": "acme/small", "usage": flat(tokens, cost)}
    parent.result(details={"mode": "single", "results": [result]})
    return child


REPORT_ONLY = [tool_usage, usage_entry, pi_example, bacnh85, archimedes, lite, taskflow]
REPORT_AND_FILE = [nicobailon, tintinweb, omp_task, minimal, j0k3r, ferris, fabric, workflows]
FILE_ONLY = [gotgenes, oira, herdr, henry, better]
ALL = REPORT_ONLY + REPORT_AND_FILE + FILE_ONLY
