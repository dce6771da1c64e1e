"""Write timed samples as OpenMetrics, for `promtool tsdb create-blocks-from`."""

import os
from functools import cache
from itertools import groupby
from pathlib import Path

from otel_pi.clock import SECOND
from otel_pi.telemetry.metrics.history import Samples

# What the stack's Collector and the example scrape jobs give every live series.
JOB = "otel-pi"


def write(path: Path, samples: Samples, host: str) -> int:
    """Returns the number of samples. The file appears whole or not at all."""

    # Formatting numbers is most of the work, and few of them differ.
    @cache
    def line_ends(times: tuple[int, ...]) -> list[str]:
        return ["", *(f" {at / SECOND:.3f}".removesuffix(".000") + "\n" for at in times)]

    number = cache(lambda value: repr(round(value, 9)).removesuffix(".0"))
    partial = path.with_suffix(".partial")
    ordered = sorted(samples, key=lambda key: (key[0].name, key[1]))
    with partial.open("w", encoding="utf-8", newline="\n") as file:
        for metric, keys in groupby(ordered, lambda key: key[0]):
            name = metric.prometheus_name
            file.write(f"# TYPE {name.removesuffix('_total')} {metric.kind}\n")
            for key in keys:
                pairs = ("host", host), ("job", JOB), *zip(metric.labels, key[1], strict=True)
                labels = ",".join(f'{label}="{_escaped(value)}"' for label, value in pairs)
                series = f"{name}{{{labels}}}"
                runs = (f"{series} {number(v)}".join(line_ends(times)) for v, times in samples[key])
                file.write("".join(runs))
        file.write("# EOF\n")
    os.replace(partial, path)
    return sum(len(times) for runs in samples.values() for _, times in runs)


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
