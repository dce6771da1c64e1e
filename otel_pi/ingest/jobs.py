"""One read of one file, as it is planned."""

from collections.abc import Sequence

from msgspec import Struct

from otel_pi import limits
from otel_pi.sessions.names import GZIP
from otel_pi.sessions.scan import Found

# A longer file takes several jobs, which bounds both memory and the size of a transaction.
JOB_BYTES = 16 * limits.MIB
# Each job of an archive has to unpack it anew.
ARCHIVE_JOB_BYTES = 128 * limits.MIB
GZIP_RATIO = 5
# Opening and storing a file costs about as much as decoding this many bytes.
FILE_OVERHEAD_BYTES = 32 * 1024


class Job(Struct, gc=False):
    path: str
    found: Found
    cursor: bytes | None
    exclude: Sequence[str]
    unread: int
    # Whether to measure message bodies too. That needs the same of all that came before.
    detailed: bool = False

    @property
    def is_archive(self) -> bool:
        return self.path.endswith(GZIP)

    @property
    def weight(self) -> int:
        return (
            min(self.unread * (GZIP_RATIO if self.is_archive else 1), JOB_BYTES)
            + FILE_OVERHEAD_BYTES
        )
