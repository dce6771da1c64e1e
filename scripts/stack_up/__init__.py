"""Fit the Compose stack to this machine and start it: the script behind `make up`."""

import shutil
import sys
from pathlib import Path


def warn(message: str) -> None:
    print(f"make up: {message}", file=sys.stderr)


def otel_pi_command() -> str:
    beside_python = shutil.which("otel-pi", path=Path(sys.executable).parent)
    return beside_python or "otel-pi"
