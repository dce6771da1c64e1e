from typing import Literal, NamedTuple

Status = Literal["ok", "note", "fault"]


class Finding(NamedTuple):
    topic: str
    status: Status
    text: str
    # What to do next.
    advice: str = ""
