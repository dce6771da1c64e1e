import argparse
import os
import platform
from collections.abc import Iterable, Sequence

from bench import commands, reading, service
from bench.inputs import MANY_FILES, MANY_SERIES, SHAPES, history

PARTS = (*SHAPES, "commands", "service")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    parts, seed = options.parts or PARTS, options.seed
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")

    if inputs := [history(name, SHAPES[name], seed) for name in SHAPES if name in parts]:
        print_table(reading.HEADINGS, (reading.measure(one, options.rounds) for one in inputs))
    measures = []
    if "commands" in parts:
        gigabyte = history("1GB", SHAPES["1GB"], seed)
        measures += [
            commands.each(gigabyte),
            commands.verdicts(gigabyte),
            commands.backfill(gigabyte),
        ]
    if "service" in parts:
        gigabyte = history("1GB", SHAPES["1GB"], seed)
        measures += [
            service.start_up(gigabyte),
            service.append_to_scrape(gigabyte),
            service.large_scrape(history("many-series", MANY_SERIES, seed)),
            service.idle(history("many-files", MANY_FILES, seed)),
        ]
    if measures:
        print_table(
            ("Measure, at 1 GB", "Result", "Goal"), (row for rows in measures for row in rows)
        )


main()
