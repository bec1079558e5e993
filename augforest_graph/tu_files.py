"""The text files of a TU data set, in a folder or a zip, as tables of numbers."""

import io
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import itemgetter
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

# COLLAB, among the largest sets, has 363 MB of text, and unpacks to 35 times its zip's size.
MOST_BYTES = 2**30
MOST_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 2**22

_EDGES, _INDICATOR = "_A.txt", "_graph_indicator.txt"
# A set's own folder; PyG's layouts; the folder that a zip was unpacked in.
_PLACES = ("*", "raw/*", "*/raw/*", "*/*")
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


@dataclass(frozen=True)
class _File:
    size: int
    open: Callable[[], IO[bytes]]


class TUFiles:
    """A part is the end of a file's name: `node_labels` for `NAME_node_labels.txt`."""

    def __init__(self, path: Path, files: Mapping[str, _File], prefix: str, limit: int) -> None:
        self.path, self._files, self._prefix = path, files, prefix
        self._unread = dict.fromkeys(files)
        own = (file for name, file in files.items() if name.startswith(f"{prefix}_"))
        if (size := sum(file.size for file in own)) > limit:
            rule = f"the limit is {MOST_BYTES:,}; split the data set"
            if size <= MOST_BYTES:
                rule = f"that is over {MOST_EXPANSION} times its size; if you trust it, unpack it"
            raise ValueError(f"{path} holds {size:,} bytes of text, and {rule}")

    def __contains__(self, part: str) -> bool:
        return self.name(part) in self._files

    def name(self, part: str) -> str:
        return f"{self._prefix}_{part}.txt"

    def unread(self) -> list[str]:
        return list(self._unread)

    def error(self, part: str, problem: str, cure: str = "correct it") -> ValueError:
        return ValueError(f"{self.name(part)} in {self.path} {problem}; {cure}")

    def numbers(self, part: str) -> NDArray[np.float64]:
        """A row for each line that is not blank."""
        del self._unread[self.name(part)]
        line_numbers = count(1)
        try:
            with self._files[self.name(part)].open() as stream, warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # about a file with no rows
                text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
                lines = filter(str.strip, map(itemgetter(0), zip(text, line_numbers, strict=False)))
                return np.loadtxt(lines, delimiter=",", comments=None, ndmin=2)
        except ValueError:
            problem = f"cannot be read at line {next(line_numbers) - 1:,}"
            cure = "give every line the same count of numbers, with commas between them"
            raise self.error(part, problem, cure) from None
        except _DAMAGED_ZIP as error:
            raise self.error(part, f"cannot be read ({error})", "get a new copy") from error

    def integers(self, part: str, cure: str = "correct it") -> NDArray[np.int64]:
        """They may be written as `1.0` or `1e+00`, as `numpy.savetxt` does."""
        values = self.numbers(part)
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        if (wrong := whole != values).any():
            raise self.error(part, f"has {values[wrong][0]:g} in place of a whole number", cure)
        return whole


@contextmanager
def open_tu(path: Path) -> Iterator[TUFiles | None]:
    """`None` if there is no TU data set at `path`."""
    if path.is_dir():
        prefix = next(filter(None, (_prefix_in_folder(path, place) for place in _PLACES)), None)
        yield TUFiles(path, _files_under(path), prefix, MOST_BYTES) if prefix else None
    elif path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)):
        try:
            archive = zipfile.ZipFile(path)
        except _DAMAGED_ZIP as error:
            raise ValueError(f"{path} is damaged ({error}); get a new copy") from error
        with archive:
            yield _in_zip(path, archive)
    else:
        yield None


def _in_zip(path: Path, archive: zipfile.ZipFile) -> TUFiles | None:
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    files = {m.filename: _File(m.file_size, partial(archive.open, m)) for m in members}
    if not (prefix := _prefix(path, list(files))):
        return None
    # `zipfile` unpacks bzip2 with no bound, whatever size the archive declares.
    if any(member.compress_type == zipfile.ZIP_BZIP2 for member in members):
        raise ValueError(f"{path} is compressed with bzip2; unpack it, and pass the folder")
    limit = max(MOST_EXPANSION * path.stat().st_size, _ALWAYS_ALLOWED_BYTES)
    return TUFiles(path, files, prefix, min(limit, MOST_BYTES))


def _files_under(folder: Path) -> dict[str, _File]:
    # Unlike `rglob`, these patterns go through linked folders.
    linked = (file for place in _PLACES for file in folder.glob(place))
    return {
        file.relative_to(folder).as_posix(): _File(file.stat().st_size, _opener(file))
        for file in sorted({*folder.rglob("*"), *linked})
        if file.is_file()
    }


def _opener(file: Path) -> Callable[[], Any]:
    return partial(file.open, "rb")


def _prefix_in_folder(folder: Path, place: str) -> str | None:
    files = (f for end in (_EDGES, _INDICATOR) for f in folder.glob(place + end) if f.is_file())
    names = [file.relative_to(folder).as_posix() for file in files]
    # Among class folders, a lone `NAME_A.txt` is more likely the caption of an image.
    if place == "*/*" and not any(name.endswith(_INDICATOR) for name in names):
        return None
    return _prefix(folder, names)


def _prefix(path: Path, names: list[str]) -> str | None:
    """What the names of the set's files start with, such as `raw/MUTAG`."""
    visible = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    ends = (_EDGES, _INDICATOR)
    found = sorted({n.removesuffix(end) for n in visible for end in ends if n.endswith(end)})
    if not found:
        return None
    if len(found) > 1:
        raise ValueError(f"{path} holds the data sets {found}; pass the folder of one")
    for end in ends:
        if found[0] + end not in names:
            raise ValueError(f"{path} has no {found[0] + end}; unpack the whole data set")
    return found[0]
