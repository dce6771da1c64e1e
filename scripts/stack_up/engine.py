"""Ask Docker how it is set up."""

import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

from otel_pi.errors import UserError


@dataclass(frozen=True)
class Engine:
    """What Docker is like here."""

    is_rootless: bool = False
    has_selinux: bool = False
    # The stack already has its volumes.
    has_started: bool = False


def _docker(*words: str) -> str:
    done = subprocess.run(["docker", *words], capture_output=True, text=True, check=False)
    if done.returncode:
        said = done.stderr.strip().partition("\n")[0]
        raise UserError(f"Docker does not answer; start it and try again ({said})")
    return done.stdout


def engine_of(settings: Mapping[str, str]) -> Engine:
    """A daemon that is stopped must not be taken for one that has never run the stack."""
    if not shutil.which("docker"):
        return Engine()
    volumes = _docker("volume", "ls", "--quiet").split()
    security = _docker("info", "--format", "{{json .SecurityOptions}}")
    project = settings.get("COMPOSE_PROJECT_NAME") or "otel-pi"
    return Engine(
        "name=rootless" in security, "name=selinux" in security, f"{project}_metrics" in volumes
    )
