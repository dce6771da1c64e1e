"""Read and change Compose's `.env`."""

import re
from collections.abc import Mapping

_ASSIGNMENT = re.compile(r"\s*(?:export\s+)?(\w+)\s*=\s*(.*)")
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)\"""")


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
