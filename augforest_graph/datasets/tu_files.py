"""The text files of a TU data set, in a folder or a zip, as tables of numbers."""

import io
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from itertools import count
from operator import itemgetter
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

# COLLAB, among the largest sets, has 363 MB of text, and unpacks to 35 times its zip's size.
MOST_BYTES = 2**30
MOST_EXPANSION = 200
_SMALL_BYTES = 2**22

_REQUIRED = _EDGES, _INDICATOR = "_A.txt", "_graph_indicator.txt"
# A set's own folder; PyG's layouts; the folder that a zip was unpacked in.
_LAYOUTS = ("*", "raw/*", "*/raw/*", "*/*")
_DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


class TUFiles:
    """A part is the end of a file's name: `node_labels` for `NAME_node_labels.txt`.

    `skipped` has the reason for each file that has not been read.
    """

    def __init__(self, path: Path, prefix: str, sizes: Mapping[str, int]) -> None:
        self.path, self._prefix, self._names = path, prefix, set(sizes)
        self.skipped = dict.fromkeys(sizes, "unused file")
        size = sum(size for name, size in sizes.items() if name.startswith(f"{prefix}_"))
        holds = f"{path} holds {size:,} bytes of text, and"
        if size > MOST_BYTES:
            raise ValueError(f"{holds} the limit is {MOST_BYTES:,}; split the data set")
        if path.is_file() and size > max(MOST_EXPANSION * path.stat().st_size, _SMALL_BYTES):
            raise ValueError(
                f"{holds} that is over {MOST_EXPANSION} times its size; if you trust it, unpack it"
            )

    def __contains__(self, part: str) -> bool:
        return self.name(part) in self._names

    def name(self, part: str) -> str:
        return f"{self._prefix}_{part}.txt"

    def error(self, part: str, problem: str, advice: str = "correct it") -> ValueError:
        return ValueError(f"{self.name(part)} in {self.path} {problem}; {advice}")

    def integers(self, part: str, advice: str = "correct it") -> NDArray[np.int64]:
        """They may be written as `1.0` or `1e+00`, as `numpy.savetxt` does."""
        values = self._read(part)
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        if (wrong := whole != values).any():
            raise self.error(part, f"has {values[wrong][0]:g} in place of a whole number", advice)
        return whole

    def floats(self, part: str, allow_nan: bool = False) -> NDArray[np.float32]:
        values = self._read(part)
        wrong = (np.abs(values) > np.finfo(np.float32).max) | (np.isnan(values) & (not allow_nan))
        if wrong.any():
            problem = f"has {values[wrong][0]:g} in row {wrong.any(1).argmax() + 1:,}"
            raise self.error(part, problem, "replace it with a finite number")
        return values.astype(np.float32)

    def check_length(self, part: str, table: NDArray[Any], count: int, kind: str) -> None:
        if len(table) != count:
            problem = f"has {len(table):,} lines for {count:,} {kind}s"
            raise self.error(part, problem, f"give each {kind} one line")

    def _read(self, part: str) -> NDArray[np.float64]:
        """A row for each line that is not blank."""
        del self.skipped[self.name(part)]
        line_numbers = count(1)
        try:
            with self._open(self.name(part)) as stream, warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # about a file with no rows
                text = io.TextIOWrapper(stream, "utf-8-sig", "replace")
                lines = filter(str.strip, map(itemgetter(0), zip(text, line_numbers, strict=False)))
                return np.loadtxt(lines, delimiter=",", comments=None, ndmin=2)
        except ValueError:
            problem = f"cannot be read at line {next(line_numbers) - 1:,}"
            advice = "give every line the same count of numbers, with commas between them"
            raise self.error(part, problem, advice) from None
        except _DAMAGED_ZIP as error:
            raise self.error(part, f"cannot be read ({error})", "get a new copy") from error

    def _open(self, name: str) -> IO[bytes]:
        if self.path.is_dir():
            return (self.path / name).open("rb")
        with zipfile.ZipFile(self.path) as archive:
            return archive.open(name)  # The file stays open until its member is closed.


def find_tu(path: Path) -> TUFiles | None:
    """`None` if there is no TU data set at `path`."""
    is_zip = path.is_file() and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))
    return _in_zip(path) if is_zip else _in_folder(path)


def _in_zip(path: Path) -> TUFiles | None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    except _DAMAGED_ZIP as error:
        raise ValueError(f"{path} is damaged ({error}); get a new copy") from error
    sizes = {member.filename: member.file_size for member in members}
    if (prefix := _prefix(path, sizes)) is None:
        return None
    # `zipfile` unpacks bzip2 with no bound, whatever size the archive declares.
    if any(member.compress_type == zipfile.ZIP_BZIP2 for member in members):
        raise ValueError(f"{path} is compressed with bzip2; unpack it, and pass the folder")
    return TUFiles(path, prefix, sizes)


def _in_folder(path: Path) -> TUFiles | None:
    def sizes(*patterns: str) -> dict[str, int]:
        files = sorted(file for each in patterns for file in path.glob(each) if file.is_file())
        return {file.relative_to(path).as_posix(): file.stat().st_size for file in files}

    for layout in _LAYOUTS:
        found = sizes(layout + _EDGES, layout + _INDICATOR)
        # Among class folders, a lone `NAME_A.txt` is more likely the caption of an image.
        is_caption = layout == "*/*" and not any(name.endswith(_INDICATOR) for name in found)
        if not is_caption and (prefix := _prefix(path, found)):
            return TUFiles(path, prefix, sizes("**/*", *_LAYOUTS))  # `**` follows no links.
    return None


def _prefix(path: Path, names: Mapping[str, int]) -> str | None:
    """What the names of the set's files start with, such as `raw/MUTAG`."""
    visible = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    found = sorted({n.removesuffix(end) for n in visible for end in _REQUIRED if n.endswith(end)})
    if len(found) > 1:
        raise ValueError(f"{path} holds the data sets {found}; pass the folder of one")
    if missing := [start + end for start in found for end in _REQUIRED if start + end not in names]:
        raise ValueError(f"{path} has no {missing[0]}; unpack the whole data set")
    return found[0] if found else None
