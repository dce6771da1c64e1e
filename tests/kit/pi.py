"""Drive real Pi in a scratch home. `tests/stack/programs.sh` installs it."""

import json
import os
import subprocess
import threading
from pathlib import Path

from tests.kit.home import eventually
from tests.kit.model_server import PRICES

PROGRAMS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "otel-pi-stack"
PACKAGES = PROGRAMS / "npm/node_modules"
PI_PACKAGE = PACKAGES / "@earendil-works/pi-coding-agent"
OLDEST_PI_PACKAGE = PROGRAMS / "oldest/node_modules/@earendil-works/pi-coding-agent"
CATALOGS = PACKAGES / "@earendil-works/pi-ai/dist/providers/data"
SUBAGENT_EXAMPLE = PI_PACKAGE / "examples/extensions/subagent/index.ts"


class Pi:
    def __init__(self, home, models):
        self.home, self.models = home, models
        self.project = home.write("work/shop/app.py", "print('hello')\n").parent
        self.command = [str(PROGRAMS / "bin/node"), str(PI_PACKAGE / "dist/bundle/cli.js")]
        # Subagent extensions start `pi` by name.
        launcher = home.write("bin/pi", f'#!/bin/sh\nexec {" ".join(self.command)} "$@"\n')
        launcher.chmod(0o755)
        path = f"{launcher.parent}:{PROGRAMS / 'bin'}:/usr/bin:/bin"
        self.env = home.env | {"PATH": path, "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        self.processes = []
        self.configure()

    def configure(self, model=None, **settings):
        """`model` holds fields for both models' definitions."""
        listed = [
            {"id": name, "contextWindow": 200_000, "maxTokens": 4096, "cost": cost} | (model or {})
            for name, cost in PRICES.items()
        ]
        provider = {"baseUrl": self.models.url, "api": "openai-completions", "apiKey": "unused"}
        self.home.write(
            self.home.agent / "models.json", {"providers": {"mock": provider | {"models": listed}}}
        )
        defaults = {
            "defaultProvider": "mock",
            "defaultModel": "big",
            "retry": {"baseDelayMs": 20},
            "compaction": {"keepRecentTokens": 1},
        }
        self.home.write(self.home.agent / "settings.json", defaults | settings)

    def add_provider(self, name, **fields):
        """By default the scripted server again, under another name."""
        path = self.home.agent / "models.json"
        providers = json.loads(path.read_text())["providers"]
        self.home.write(path, {"providers": providers | {name: fields or providers["mock"]}})

    def start(self, *arguments, **options):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        command = [*self.command, *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=self.project, env=self.env, text=True, **streams | options
        )
        self.processes.append(process)
        return process

    def run(self, *arguments):
        process = self.start(*arguments)
        output, errors = process.communicate(timeout=90)
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)

    def rpc(self, *arguments):
        return Rpc(self.start("--mode", "rpc", *arguments, stdin=subprocess.PIPE, stderr=None))

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


class Rpc:
    """One Pi process in RPC mode."""

    def __init__(self, process):
        self.process, self.events = process, []
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        for line in self.process.stdout:
            if line.startswith("{"):
                self.events.append(json.loads(line))

    def wait(self, since, **match):
        def found():
            return next((e for e in self.events[since:] if match.items() <= e.items()), None)

        return eventually(found, 60)

    def send(self, **message):
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def call(self, command, **fields):
        since = len(self.events)
        self.send(id=f"r{since}", type=command, **fields)
        return self.wait(since, type="response", id=f"r{since}")

    def ask(self, message):
        since = len(self.events)
        response = self.call("prompt", message=message)
        assert response["success"], response
        return self.wait(since, type="agent_settled")

    def close(self):
        self.process.stdin.close()
        self.process.wait(20)
