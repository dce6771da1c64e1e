"""Run a command, and measure it from outside."""

import resource
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import psutil

Command = Sequence[object]


def timed(command: Command, env: Mapping[str, str]) -> tuple[float, bytes]:
    """Seconds from start to exit, and the output."""
    began = time.perf_counter()
    done = subprocess.run([str(part) for part in command], env=env, capture_output=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        raise RuntimeError(f"{command} exited {done.returncode}: {done.stderr.decode()[-500:]}")
    return seconds, done.stdout


def children_seconds() -> float:
    """The processor time of all commands that have ended, with their own children."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def resident_megabytes(process: psutil.Process) -> float:
    """Of a process and its children together. Pages that they share count for each."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            total += member.memory_info().rss
    return total / 1e6


def peak_megabytes(command: Command, env: Mapping[str, str]) -> float:
    """In a run of its own, since sampling takes processor time."""
    quiet = subprocess.DEVNULL
    child = subprocess.Popen([str(part) for part in command], env=env, stdout=quiet, stderr=quiet)
    process, peak = psutil.Process(child.pid), 0.0
    while child.poll() is None:
        peak = max(peak, resident_megabytes(process))
        time.sleep(0.005)
    return peak


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]
