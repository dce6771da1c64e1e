"""What `otel-pi run` adds to a short job of real Pi, each in a fresh home."""

import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from statistics import median

from bench.service import Result
from tests.kit.home import COMMAND, Home
from tests.kit.model_server import ModelServer, Reply
from tests.kit.pi import Pi
from tests.kit.receiver import Receiver

ROUNDS, TOOL_TURNS = 7, 3


def overhead() -> Iterator[Result]:
    receiver, limited = Receiver().start(), [COMMAND, "run", "--max-usd", "9", "--"]
    ways = {"bare": ([], {}), "limit": (limited, {}), "limit and OTLP": (limited, receiver.env)}
    times = defaultdict(list)
    with closing(ModelServer()) as models:
        for way, (words, env) in [*ways.items()] * ROUNDS:
            with tempfile.TemporaryDirectory() as folder:
                pi = Pi(Home(folder), models)
                models.script(*[Reply(tools=[("bash", {"command": "true"})])] * TOOL_TURNS)
                quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "check": True}
                began = time.perf_counter()
                subprocess.run(
                    [*words, "pi", "-p", "Go"], cwd=pi.project, env=pi.env | env, **quiet
                )
                times[way].append(time.perf_counter() - began)
    receiver.stop()
    bare = median(times.pop("bare"))
    for way, seconds in times.items():
        figures = f"{median(seconds) - bare:.2f} s more than {bare:.2f} s"
        yield f"`run` with a {way}, around {TOOL_TURNS + 1} requests of Pi", figures, "1 s more"
