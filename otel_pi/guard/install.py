"""Put the extension file where Pi finds it."""

import json
import os
import re
import sys
from typing import NamedTuple

from otel_pi.errors import UserError
from otel_pi.replace import replace_file
from otel_pi.sessions.roots import absolute

NAME = "otel-pi.js"
SIGNATURE = "// otel-pi guard."
_COMMAND = re.compile(r"^const COMMAND = (\[.*\]);$", re.MULTILINE)


class InstallStatus(NamedTuple):
    path: str
    installed: bool
    # Whether it is the file that `install` would write now.
    current: bool = False
    problem: str | None = None


def extension_path() -> str:
    agent = os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
    return os.path.join(absolute(agent), "extensions", NAME)


def source() -> str:
    with open(os.path.join(os.path.dirname(__file__), NAME), encoding="utf-8") as file:
        template = file.read()
    # Pi's PATH may lack otel-pi. Without -P, a project's own modules would shadow ours.
    command = json.dumps([sys.executable, "-P", "-m", "otel_pi", "guard"])
    return _COMMAND.sub(lambda _: f"const COMMAND = {command};", template)


def status() -> InstallStatus:
    path = extension_path()
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            text = file.read()
    except FileNotFoundError:
        return InstallStatus(path, False)
    except OSError as error:
        return InstallStatus(path, False, problem=f"cannot read {path}: {error.strerror}")
    if not text.startswith(SIGNATURE):
        return InstallStatus(
            path, False, problem=f"{path} was not written by otel-pi; move it away"
        )
    if text == source():
        return InstallStatus(path, True, True)
    program = re.search(r'^const COMMAND = \["(.*?)",', text, re.MULTILINE)
    is_gone = program and os.path.isabs(program[1]) and not os.path.exists(program[1])
    cause = "starts a program that is gone" if is_gone else "is from another otel-pi"
    return InstallStatus(
        path, True, False, f"the extension {cause}; run `otel-pi extension install`"
    )


def install() -> str:
    path = _ours().path
    try:
        replace_file(path, source().encode())
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    return path


def uninstall() -> InstallStatus:
    """Returns how things stood before."""
    found = _ours()
    try:
        if found.installed:
            os.remove(found.path)
    except OSError as error:
        raise UserError(f"cannot remove {found.path}: {error.strerror}") from None
    return found


def _ours() -> InstallStatus:
    found = status()
    if found.problem and not found.installed:
        raise UserError(found.problem)
    return found
