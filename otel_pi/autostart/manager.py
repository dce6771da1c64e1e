"""What is the same under systemd and launchd: one file of ours, which starts this installation."""

import os
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from typing import NamedTuple

from otel_pi.errors import UserError
from otel_pi.replace import replace_file
from otel_pi.settings.load import config_path, read_text

NAME = "otel-pi"
SIGNATURE = "`otel-pi service install` writes this file; changes to it will be lost."
# A service's PATH may lack otel-pi. Without -P, files in the home folder would shadow its modules.
SERVE = [sys.executable, "-P", "-m", "otel_pi", "serve"]
ANSWER_SECONDS = 60
# A service has none of the shell's variables, and without these it would keep other books.
_PLACES = re.compile(
    r"XDG_(CONFIG|STATE|DATA)_HOME|\w+_CODING_AGENT_(SESSION_)?DIR|OPENCLAW_STATE_DIR|TMPDIR|TZ"
)


class ServiceStatus(NamedTuple):
    path: str
    installed: bool
    # Whether it is the file that `install` would write now.
    current: bool
    running: bool


def places() -> dict[str, str]:
    return {name: value for name, value in sorted(os.environ.items()) if _PLACES.fullmatch(name)}


def variables_left_behind() -> list[str]:
    """They may hold secrets, so the user chooses whether to store them."""
    return sorted(name for name in os.environ if name.startswith("OTEL_"))


def environment_path() -> str:
    return os.path.join(os.path.dirname(config_path()), "environment")


def ask(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=ANSWER_SECONDS
        )
    except OSError as error:
        raise UserError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"`{' '.join(command)}` did not answer") from None


def order(*command: str) -> None:
    if (done := ask(*command)).returncode:
        cause = " ".join(done.stderr.split()) or f"status {done.returncode}"
        raise UserError(f"`{' '.join(command)}` failed: {cause}")


class Manager(ABC):
    path: str
    # The command that shows the service's log.
    log_command: str

    @abstractmethod
    def definition(self) -> str: ...

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def start(self) -> None:
        """Anew if it is running, and at each login."""

    @abstractmethod
    def stop(self) -> None:
        """For good."""

    def status(self) -> ServiceStatus:
        text = read_text(self.path)
        is_running = bool(text) and self.is_running()
        return ServiceStatus(self.path, bool(text), text == self.definition(), is_running)

    def install(self) -> None:
        self._refuse_anothers_file()
        try:
            replace_file(self.path, self.definition().encode(), new_mode=0o644)
        except OSError as error:
            raise UserError(f"cannot write {self.path}: {error.strerror}") from None
        try:
            self.start()
        except UserError as error:
            raise UserError(f"{self.path} is written, but {error}") from None

    def uninstall(self) -> bool:
        """Says whether there was anything to remove."""
        self._refuse_anothers_file()
        if not os.path.exists(self.path):
            return False
        try:
            self.stop()
        except UserError:
            # Where the manager could never start it, the file has to go all the same.
            if self.is_running():
                raise
        try:
            os.remove(self.path)
        except OSError as error:
            raise UserError(f"cannot remove {self.path}: {error.strerror}") from None
        return True

    def _refuse_anothers_file(self) -> None:
        if (text := read_text(self.path)) and SIGNATURE not in text:
            raise UserError(
                f"{self.path} was not written by `otel-pi service install`;"
                " stop that service and move the file away"
            )
