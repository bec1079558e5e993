"""Finished trials, on disk. A search is deterministic, so replaying them resumes it."""

import json
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from filelock import FileLock, Timeout
from torch import Tensor

from augforest.data.samples import digest_of
from augforest.policy.file import write_to_disk
from augforest.runtime.fingerprint import Fingerprint
from augforest.runtime.progress import Progress
from augforest.runtime.trials import TrialResult, Weights

_LOCK = "augforest-checkpoint.lock"
_TRIAL = r"trial-([0-9a-f]{24}|epoch-\d+)(-weights)?\.safetensors"
_OWN_FILE = re.compile(rf"{_TRIAL}(\.\d+\.part)?")


@dataclass(frozen=True)
class Checkpoint:
    """A folder with a file for each trial's predictions, and one for its weights.

    Each file holds the manifest, which says what job it belongs to. A file that is damaged reads
    as `None`, like one that is missing, so that its work is done again.
    """

    folder: Path
    manifest: str

    def for_search(self, number: int) -> "Checkpoint":
        """A subfolder, for one of a forest's searches."""
        return Checkpoint(self.folder / f"search-{number}", self.manifest)

    def save(self, key: str, result: TrialResult) -> None:
        if result.weights:
            self._save(_weights_name(key), result.weights, None)
        # Last, since this file marks the trial as finished.
        views = {str(view): rows.clone() for view, rows in enumerate(result.predictions)}
        self._save(_result_name(key), views, [result.seconds, result.errors, result.movement])

    def result(self, key: str) -> TrialResult | None:
        if (found := self._read(_result_name(key))) is None:
            return None
        views, (seconds, errors, movement) = found
        predictions = [views[str(view)] for view in range(len(views))]
        return TrialResult(predictions, seconds, errors=errors, movement=movement)

    def weights(self, key: str) -> Weights | None:
        found = self._read(_weights_name(key))
        return None if found is None else found[0]

    def drop_weights(self, key: str) -> None:
        (self.folder / _weights_name(key)).unlink(missing_ok=True)

    def _save(self, name: str, tensors: Mapping[str, Tensor], facts: object) -> None:
        metadata = {"manifest": self.manifest, "facts": json.dumps(facts)}
        metadata["digest"] = _digest(tensors)
        _write(self.folder / name, safetensors.torch.save(dict(tensors), metadata))

    def _read(self, name: str) -> tuple[dict[str, Tensor], Any] | None:
        tensors, metadata = _intact(self.folder / name)
        if metadata.get("manifest") != self.manifest:
            return None
        return tensors, json.loads(metadata["facts"])


@contextmanager
def opened(
    path: str | os.PathLike[str] | None, fingerprint: Fingerprint, progress: Progress
) -> Iterator[Checkpoint]:
    """Without a path, a temporary folder, which is kept only if the job stops with work in it."""
    folder = Path(tempfile.mkdtemp(prefix="augforest-") if path is None else path).expanduser()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"checkpoint {folder} is a file; name a folder, or a new path")
    folder.mkdir(parents=True, exist_ok=True)
    advice = f"Finished work is saved. To resume, pass checkpoint={str(folder)!r}"
    with _locked(folder):
        checkpoint = Checkpoint(folder, _manifest(folder, fingerprint))
        if path is None:  # Nothing can be said once the system kills the process.
            progress.remark(f"checkpoint {folder}")
        try:
            with _said_on_termination(advice):
                yield checkpoint
        except BaseException as error:
            if any(_trial_files(folder)):
                error.add_note(advice)
                if isinstance(error, SystemExit):  # It has no traceback to show the note.
                    print(advice, file=sys.stderr)
            elif path is None:
                shutil.rmtree(folder, ignore_errors=True)
            raise
    if path is None:
        shutil.rmtree(folder, ignore_errors=True)


def remove_checkpoint(folder: Path) -> None:
    """Delete a checkpoint's own files, and its folder if nothing else is in it."""
    parts = [*_search_folders(folder), folder]
    with _locked(folder):
        for path in [path for part in parts for path in part.iterdir()]:
            if _OWN_FILE.fullmatch(path.name):
                path.unlink()
    (folder / _LOCK).unlink(missing_ok=True)
    for part in parts:
        with suppress(OSError):
            part.rmdir()


def _manifest(folder: Path, fingerprint: Fingerprint) -> str:
    """That of the work in the folder, which must be this job's; or a new one if there is none."""
    # A folder with no intact trial is free for any job, such as one whose first error was mended.
    manifests = (_intact(path)[1].get("manifest") for path in _trial_files(folder))
    manifest = next(filter(None, manifests), None)
    if manifest is None:
        manifest = json.dumps(fingerprint.record())
    elif changed := fingerprint.changes_since(json.loads(manifest)):
        raise ValueError(
            f"checkpoint {folder} was made with another {', '.join(changed)}; "
            "restore what changed, or pass a new path"
        )
    return manifest


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(
            f"checkpoint {folder} is in use by another run; wait for it to end, or pass a new path"
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _said_on_termination(advice: str) -> Iterator[None]:
    """SIGTERM still ends the process at once. A handler of the user's is left in charge."""
    owner = os.getpid()

    def say_and_end(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            if os.getpid() == owner:  # Forked workers inherit this handler.
                os.write(2, os.fsencode(f"\n{advice}\n"))
        finally:
            signal.raise_signal(signal.SIGTERM)

    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, say_and_end)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is say_and_end:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _intact(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A file's tensors and metadata, or two empty dicts."""
    with (
        suppress(FileNotFoundError, safetensors.SafetensorError),
        safetensors.safe_open(path, "pt") as file,
    ):
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if (metadata := file.metadata() or {}).get("digest") == _digest(tensors):
            return tensors, metadata
    return {}, {}


def _digest(tensors: Mapping[str, Tensor]) -> str:
    return digest_of(tensors[name] for name in sorted(tensors)).hex()


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        write_to_disk(draft, content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _trial_files(folder: Path) -> Iterator[Path]:
    for part in (folder, *_search_folders(folder)):
        paths = (path for path in part.iterdir() if re.fullmatch(_TRIAL, path.name))
        yield from sorted(paths, key=lambda path: "weights" in path.name)  # the small ones first


def _search_folders(folder: Path) -> list[Path]:
    return [p for p in folder.iterdir() if re.fullmatch(r"search-\d+", p.name) and p.is_dir()]


def _result_name(key: str) -> str:
    return f"trial-{key}.safetensors"


def _weights_name(key: str) -> str:
    return f"trial-{key}-weights.safetensors"
