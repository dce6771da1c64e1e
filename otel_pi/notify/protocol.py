"""What `serve` and the process that sends for it say to each other, a line of JSON each."""

from msgspec import Struct

READY = b"ready\n"
# How long a target that has been reached may take to answer.
ANSWER_SECONDS = 20.0


class Dispatch(Struct):
    url: str
    title: str
    body: str
    is_grave: bool = False


class Receipt(Struct):
    # Empty if the target took the message. It quotes nothing of the address.
    failure: str = ""
    # The target fell silent, and so may have the message all the same.
    may_have_arrived: bool = False
