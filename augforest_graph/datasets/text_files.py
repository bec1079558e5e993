"""Reading text files, gzipped or not, within limits that apply to their unpacked size."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

MAX_BYTES = 1_000_000_000
MAX_LINE_LENGTH = 1_000_000
_BLOCK_BYTES = 1 << 20


def lines_of(path: Path) -> Iterator[str]:
    """The lines with their ends, read as they are needed."""
    # Identifiers and numbers are ASCII, so a name in another encoding does no harm.
    with _opened(path, "rt", encoding="utf-8-sig", errors="replace", newline="") as stream:
        number = 0
        while line := stream.readline(MAX_LINE_LENGTH + 1):
            number += 1
            if "\0" in line:
                raise ValueError("this is not UTF-8 text; unpack it, or save a table as CSV UTF-8")
            if len(line) > MAX_LINE_LENGTH:
                raise ValueError(
                    f"line {number} is past the limit of {MAX_LINE_LENGTH:,} characters; shorten it"
                )
            yield line


def count_lines(path: Path, limit: int) -> int:
    """Refuses a file of over `limit` lines or `MAX_BYTES`, in constant memory."""
    size = line_feeds = returns = 0
    with _opened(path, "rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            size += len(block)
            line_feeds += block.count(b"\n")
            returns += block.count(b"\r")
            if max(line_feeds, returns) > limit:
                raise ValueError(f"the file is past the limit of {limit:,} lines; use a part of it")
            if size > MAX_BYTES:
                raise ValueError(f"the text is past the limit of {MAX_BYTES:,} bytes; use a part")
    return max(line_feeds, returns)


@contextmanager
def _opened(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, mode, **options) as stream:
            yield stream
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"the file is damaged ({error}); download or save it again") from None
