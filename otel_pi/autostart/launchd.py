"""A launchd agent."""

import os
import plistlib
import time

from otel_pi.autostart import manager
from otel_pi.autostart.manager import ANSWER_SECONDS, NAME, SERVE, SIGNATURE, Manager, ask, order

_LOG = f"~/Library/Logs/{NAME}.log"
# launchd has no file of variables, so a shell reads the one that is its first argument.
_WITH_VARIABLES = 'set -a; if [ -f "$1" ]; then . "$1"; fi; shift; exec "$@"'


class Launchd(Manager):
    log_command = f"tail {_LOG}"

    def __init__(self) -> None:
        self.path = os.path.expanduser(f"~/Library/LaunchAgents/{NAME}.plist")
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{NAME}"

    def definition(self) -> str:
        shell = ["/bin/sh", "-c", _WITH_VARIABLES, NAME, manager.environment_path()]
        agent = {
            "Label": NAME,
            "ProgramArguments": [*shell, *SERVE],
            "EnvironmentVariables": manager.places(),
            "StandardErrorPath": os.path.expanduser(_LOG),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
        }
        return plistlib.dumps(agent).decode().replace("<plist", f"<!-- {SIGNATURE} -->\n<plist", 1)

    def is_running(self) -> bool:
        return "state = running" in ask("launchctl", "print", self._target).stdout

    def start(self) -> None:
        # launchd refuses to load an agent that is loaded.
        self.stop()
        order("launchctl", "bootstrap", self._domain, self.path)

    def stop(self) -> None:
        if self._is_loaded():
            order("launchctl", "bootout", self._target)
        # `bootout` may return before the process has ended.
        deadline = time.monotonic() + ANSWER_SECONDS
        while self._is_loaded() and time.monotonic() < deadline:
            time.sleep(0.1)

    def _is_loaded(self) -> bool:
        return ask("launchctl", "print", self._target).returncode == 0
