"""Run a reader on a session's file, be it plain or compressed."""

from collections.abc import Callable
from io import BytesIO, FileIO
from typing import IO, TypeVar

from msgspec import structs

from otel_pi import limits
from otel_pi.sessions.blocks import Reader, open_regular
from otel_pi.sessions.names import GZIP
from otel_pi.sessions.scan import Found

T = TypeVar("T")


class BadArchiveError(OSError):
    """Trying again will not help until the file changes."""


def read_file(path: str, found: Found, reader_of: Callable[[Found], Reader[T]]) -> T:
    """The reader is told the size of the text, which for an archive is not the file's."""
    with FileIO(path, opener=open_regular) as file:
        if not path.endswith(GZIP):
            return _feed(file, reader_of(found))
        from tempfile import SpooledTemporaryFile

        # Readers go back and forth, which gzip cannot. This file never has a name.
        with SpooledTemporaryFile(16 * limits.MIB) as text:
            _inflate(file, text)
            return _feed(text, reader_of(structs.replace(found, size=text.tell())))


def read_bytes(text: bytes, reader: Reader[T]) -> T:
    return _feed(BytesIO(text), reader)


def _inflate(archive: FileIO, text: IO[bytes]) -> None:
    import gzip
    import zlib

    try:
        with gzip.open(archive) as inflated:
            while piece := inflated.read(limits.MIB):
                if text.write(piece) and text.tell() > limits.INFLATED_BYTES:
                    most = limits.INFLATED_BYTES // limits.MIB
                    raise BadArchiveError(0, f"it holds more than {most:,} MiB; unpack it")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadArchiveError(0, f"it is not a whole gzip file ({error})") from None


def _feed(file: IO[bytes], reader: Reader[T]) -> T:
    try:
        offset, size = next(reader)
        while True:
            file.seek(offset)
            offset, size = reader.send(file.read(size))
    except StopIteration as finished:
        result: T = finished.value
        return result
