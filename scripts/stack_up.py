"""Fit the Compose stack to this machine and start it: the script behind `make up`."""

from __future__ import annotations

import argparse
import json
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
import zoneinfo
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from otel_pi.ingest.discover import SPOOL
from otel_pi.sessions.roots import DEFAULT_AGENT
from otel_pi.settings import config_path, state_folder

LOCAL_FILE = "docker-compose.local.yml"
OVERRIDES = {
    "container": [],
    "host": ["docker-compose.host.yml"],
    "team": ["docker-compose.team.yml"],
    "remote-write": ["docker-compose.team.yml", "docker-compose.remote-write.yml"],
}
PORTS = {"Grafana": 3000, "Prometheus": 9090, "Alertmanager": 9093, "Jaeger": 16686}
# What docker-compose.yml uses when there is no .env.
BARE_HOST_LABEL = "local"
SERVICES_WITH_MOUNTS = ("sidecar", "collector", "prometheus", "alertmanager", "jaeger", "grafana")
# Grafana and Alertmanager read these under user ids of their own.
READ_BY_OTHERS = (
    "grafana/provisioning/**/*",
    "grafana/dashboards/*",
    "collector-config/alertmanager.yml",
)

_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?(\w+)\s*=\s*(.*)")
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)\"""")


class StackError(Exception):
    """A problem that the user can fix; the message says how."""


@dataclass(frozen=True)
class Root:
    """A folder of one agent's session files."""

    path: Path
    agent: str


@dataclass(frozen=True)
class Engine:
    """What Docker is like here."""

    is_rootless: bool = False
    has_selinux: bool = False
    # The stack already has its volumes.
    has_started: bool = False


def _warn(message: str) -> None:
    print(f"make up: {message}", file=sys.stderr)


def read_env(text: str) -> dict[str, str]:
    """Return the assignments in the text of a .env file."""
    values = {}
    for line in text.splitlines():
        if not (assignment := _ASSIGNMENT.match(line)):
            continue
        name, value = assignment.groups()
        if not (quoted := _QUOTED.match(value)):
            values[name] = value.split(" #")[0].strip()
        elif quoted[1] is not None:
            values[name] = quoted[1]
        else:
            values[name] = re.sub(r"\\(.)", r"\1", quoted[2])
    return values


def update_env(text: str, values: Mapping[str, str]) -> str:
    """Return the text of a .env file with `values` set and every other line kept."""
    lines = [line for line in text.splitlines() if not read_env(line).keys() & values.keys()]
    for name, value in values.items():
        escaped = re.sub(r'([\\"$])', r"\\\1", value)
        lines.append(f'{name}="{escaped}"')
    return "\n".join(lines) + "\n"


def time_zone() -> str:
    """Return this machine's time zone in a form that works as the container's TZ."""
    setting = os.environ.get("TZ", "").removeprefix(":")
    if setting and not setting.startswith("/"):
        return setting
    zone_file = Path(setting or "/etc/localtime")
    if linked := re.search(r"/zoneinfo[^/]*/(?:posix/)?(.+)", str(zone_file.resolve())):
        return linked[1]
    # Some systems copy the zone's file instead of linking to it.
    if zone_file.is_file():
        rules = zone_file.read_bytes()
        for name in sorted(zoneinfo.available_timezones() - {"localtime"}):
            copies = (Path(folder, name) for folder in zoneinfo.TZPATH)
            if any(copy.is_file() and copy.read_bytes() == rules for copy in copies):
                return name
    _warn("cannot tell the time zone, so days are UTC days; set TZ to change that")
    return "UTC"


def _docker(*words: str) -> str:
    done = subprocess.run(["docker", *words], capture_output=True, text=True, check=False)
    if done.returncode:
        said = done.stderr.strip().partition("\n")[0]
        raise StackError(f"Docker does not answer; start it and try again ({said})")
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


def open_to_containers(directory: Path) -> None:
    """A clone made under umask 077 is closed to them. Its own folder stays as it is."""
    for found in (path for pattern in READ_BY_OTHERS for path in directory.glob(pattern)):
        for path in (found, *found.parents[: len(found.relative_to(directory).parts) - 1]):
            wanted = 0o055 if path.is_dir() else 0o044
            if (mode := path.stat().st_mode) & wanted != wanted:
                path.chmod(mode | wanted)


def _otel_pi() -> str:
    beside_python = shutil.which("otel-pi", path=Path(sys.executable).parent)
    return beside_python or "otel-pi"


def _reason_not_to_mount(path: Path) -> str | None:
    real = path.resolve()
    agent_dir = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser()
    keys = (real / "auth.json", real / "agent" / "auth.json")
    if any(folder.resolve().is_relative_to(real) for folder in (Path.home(), agent_dir)) or any(
        os.path.lexists(key) for key in keys
    ):
        return "it holds an agent's API keys"
    if not path.is_dir():
        return "it is not a folder"
    if os.pathsep in str(path):
        return f"its name contains {os.pathsep!r}"
    return None


def find_roots() -> list[Root]:
    """Return the session folders that exist here and are safe to mount."""
    listing = subprocess.run(
        [_otel_pi(), "roots", "--json"], stdout=subprocess.PIPE, text=True, check=True
    )
    roots: dict[Path, Root] = {}
    for entry in json.loads(listing.stdout)["roots"]:
        path = Path(entry["path"])
        if not entry["exists"]:
            continue
        if reason := _reason_not_to_mount(path):
            _warn(f"not mounting {path}: {reason}. `--mode host` reads it without a mount")
        else:
            roots.setdefault(path, Root(path, entry["agent"]))
    if not roots:
        raise StackError("no sessions folder to mount: run Pi once, or set OTEL_PI_ROOTS")
    return list(roots.values())


def own_folder(folder: str, *below: str) -> Path:
    """Return one of otel-pi's folders, made if need be, since a mount must exist at the start."""
    for path in (Path(folder), Path(folder, *below)):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def sidecar_mounts(roots: Sequence[Root], config_dir: Path) -> dict[str, object]:
    """Return what shows the sidecar its roots and its settings."""
    mounts = [(root.path, root.path) for root in roots] + [(config_dir, Path("/config/otel-pi"))]
    return {
        "environment": {
            "OTEL_PI_ROOTS": os.pathsep.join(f"{root.agent}={root.path}" for root in roots)
        },
        "volumes": [
            {
                "type": "bind",
                "source": str(source),
                "target": str(target),
                "read_only": True,
                "bind": {"create_host_path": False},
            }
            for source, target in mounts
        ],
    }


def local_override(sidecar: Mapping[str, object], engine: Engine) -> str:
    """Return the Compose file for this machine."""
    # A `z` on each mount would do too, but would relabel the user's own sessions.
    unlabelled = {"security_opt": ["label=disable"]} if engine.has_selinux else {}
    services = {name: dict[str, object](unlabelled) for name in SERVICES_WITH_MOUNTS}
    services["sidecar"] |= sidecar
    # JSON is YAML, and Compose reads $$ as a literal $.
    body = json.dumps({"services": services}, indent=2, ensure_ascii=False)
    header = "# Rewritten by `make up`. Put your own changes in docker-compose.override.yml."
    return f"{header}\n{body.replace('$', '$$')}\n"


def configure(directory: Path, mode: str | None) -> dict[str, str]:
    """Write .env and the mounts into `directory`, and return the settings now in force."""
    env_file = directory / ".env"
    text = env_file.read_text(encoding="utf-8") if env_file.exists() else ""
    # As in Compose, the shell's variables win over .env.
    settings = {**read_env(text), **os.environ}
    mode = mode or settings.get("STACK_MODE") or "container"
    if mode not in OVERRIDES:
        raise StackError(f"STACK_MODE is {mode!r}; choose from {', '.join(OVERRIDES)}")

    files = ["docker-compose.yml", *OVERRIDES[mode], LOCAL_FILE]
    # Compose stops looking for this file once COMPOSE_FILE is set.
    if (directory / "docker-compose.override.yml").exists():
        files.append("docker-compose.override.yml")
    engine, sidecar = engine_of(settings), {}
    # A bare `docker compose up` has sent its history under its own label, and a second label would
    # be a second host.
    first_label = BARE_HOST_LABEL if engine.has_started else socket.gethostname()
    values = {
        "COMPOSE_FILE": os.pathsep.join(files),
        "STACK_MODE": mode,
        # Under rootless Docker, the user's files belong to the container's root.
        "STACK_UID": "0" if engine.is_rootless else str(os.getuid()),
        "STACK_GID": "0" if engine.is_rootless else str(os.getgid()),
        "TZ": time_zone(),
        "OTEL_PI_HOST_LABEL": settings.get("OTEL_PI_HOST_LABEL") or first_label,
    }
    # Grafana reads it at its first start only.
    if not (engine.has_started or settings.get("STACK_GRAFANA_PASSWORD")):
        values["STACK_GRAFANA_PASSWORD"] = secrets.token_urlsafe(18)
    if mode == "container":
        roots = find_roots()
        # The guard keeps the numbers of `--no-session` runs here, beside the host's own ledger.
        spool = Root(own_folder(state_folder(), SPOOL).resolve(), DEFAULT_AGENT)
        roots += [] if spool in roots else [spool]
        config_dir = own_folder(os.path.dirname(config_path()))
        sidecar = sidecar_mounts(roots, config_dir)
        # Replaces the default mount, which fails where Pi's own folder does not exist.
        values["STACK_SESSIONS"] = str(roots[0].path)

    (directory / LOCAL_FILE).write_text(local_override(sidecar, engine), encoding="utf-8")
    open_to_containers(directory)
    env_file.touch()
    env_file.chmod(0o600)
    env_file.write_text(update_env(text, values), encoding="utf-8")
    return {**settings, **values}


def start(directory: Path, settings: Mapping[str, str]) -> None:
    """Build and start the containers."""
    if not shutil.which("docker"):
        raise StackError("docker is not on PATH: install Docker with its Compose plugin")
    # The shell's own TZ or COMPOSE_FILE would otherwise win over what was just written.
    env = {**os.environ, **{name: settings[name] for name in ("TZ", "COMPOSE_FILE")}}
    command = ["docker", "compose", "up", "--detach", "--remove-orphans"]
    subprocess.run(command, cwd=directory, env=env, check=True)


def summary(settings: Mapping[str, str]) -> str:
    """Return the stack's addresses and, if a sidecar is still to be started, its command."""
    lines = [
        f"{name:<13} http://localhost:{settings.get(f'STACK_{name.upper()}_PORT') or port}"
        for name, port in PORTS.items()
    ]
    if settings.get("STACK_GRAFANA_PASSWORD"):
        lines.append("To edit boards, sign in as admin with STACK_GRAFANA_PASSWORD from .env.")
    if settings["STACK_MODE"] == "host":
        lines += [
            "\nNow run the sidecar on this machine:",
            f"  OTEL_PI_HOST_LABEL={shlex.quote(settings['OTEL_PI_HOST_LABEL'])} \\",
            "  OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 \\",
            "  OTEL_METRIC_EXPORT_INTERVAL=15000 OTEL_PI_BACKFILL=true \\",
            f"  {shlex.quote(_otel_pi())} serve",
        ]
    elif settings["STACK_MODE"] != "container":
        address = settings.get("STACK_GATEWAY_ADDRESS") or "127.0.0.1"
        lines.append(f"{'Gateway':<13} https://{address}:4318")
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mode", choices=OVERRIDES, help="where sidecars run (default: as last time, or container)"
    )
    parser.add_argument("--no-start", action="store_true", help="only write the files")
    parser.add_argument(
        "--directory",
        type=Path,
        default=Path(__file__).resolve().parent.parent,
        help="the folder that holds docker-compose.yml",
    )
    args = parser.parse_args(argv)
    try:
        settings = configure(args.directory, args.mode)
        if not args.no_start:
            start(args.directory, settings)
    except (StackError, OSError, subprocess.CalledProcessError) as error:
        _warn(str(error))
        return 1
    print(summary(settings))
    return 0


if __name__ == "__main__":
    sys.exit(main())
