"""Finished trials, on disk. A search is deterministic, so replaying them resumes it."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from augforest.search.trials import Outcome, Weights

_MANIFEST = "augforest-checkpoint.json"
_SAVED = "Finished work is saved."


class Checkpoint:
    """A folder with a manifest, and a file for each trial's predictions and weights."""

    def __init__(self, folder: Path, fingerprint: Mapping[str, str]) -> None:
        self.folder = folder
        if folder.is_file():
            raise ValueError(f"checkpoint {folder} is a file; name a folder, or a new path")
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / _MANIFEST).exists():
            if any(folder.glob("trial-*.safetensors")):
                raise self._damaged(_MANIFEST)
            self._write(_MANIFEST, json.dumps(fingerprint, indent=2).encode())
        try:
            found = dict(json.loads((folder / _MANIFEST).read_bytes()))
        except (TypeError, ValueError):
            raise self._damaged(_MANIFEST) from None
        if changed := [name for name in fingerprint if found.get(name) != fingerprint[name]]:
            raise ValueError(
                f"checkpoint {folder} was made with another {', '.join(changed)}; "
                "restore what changed, or pass a new path"
            )

    def __contains__(self, key: str) -> bool:
        return (self.folder / _outcome_name(key)).exists()

    def save(self, key: str, outcome: Outcome) -> None:
        if outcome.weights:
            self._write(_weights_name(key), safetensors.torch.save(dict(outcome.weights)))
        # Last, since this file marks the trial as finished.
        tensors = {
            "predictions": torch.stack(outcome.predictions),
            "seconds": torch.tensor(outcome.seconds),
        }
        self._write(_outcome_name(key), safetensors.torch.save(tensors))

    def outcome(self, key: str) -> Outcome:
        tensors = self._read(_outcome_name(key))
        return Outcome(list(tensors["predictions"]), float(tensors["seconds"]))

    def weights(self, key: str) -> Weights:
        return self._read(_weights_name(key))

    def drop_weights(self, key: str) -> None:
        (self.folder / _weights_name(key)).unlink(missing_ok=True)

    def _read(self, name: str) -> dict[str, Tensor]:
        try:
            return safetensors.torch.load((self.folder / name).read_bytes())
        except (FileNotFoundError, safetensors.SafetensorError):
            raise self._damaged(name) from None

    def _write(self, name: str, content: bytes) -> None:
        draft = self.folder / f"{name}.{os.getpid()}.part"
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(self.folder / name)

    def _damaged(self, name: str) -> ValueError:
        return ValueError(
            f"{name} in checkpoint {self.folder} is missing or damaged; "
            "restore it, or pass a new path"
        )


@contextmanager
def opened(
    path: str | os.PathLike[str] | None, fingerprint: Mapping[str, str]
) -> Iterator[Checkpoint]:
    """Without a path, a temporary folder, which outlives the job only if Ctrl-C stops it."""
    temporary = path is None
    folder = Path(tempfile.mkdtemp(prefix="augforest-") if path is None else path).expanduser()
    try:
        yield Checkpoint(folder, fingerprint)
    except KeyboardInterrupt as interrupt:
        temporary = False
        # A forest's folder holds those of its searches, and is the one to resume from.
        notes = [
            note for note in getattr(interrupt, "__notes__", []) if not note.startswith(_SAVED)
        ]
        interrupt.__notes__ = [*notes, f"{_SAVED} To resume, pass checkpoint={str(folder)!r}"]
        raise
    finally:
        if temporary:
            shutil.rmtree(folder, ignore_errors=True)


def _outcome_name(key: str) -> str:
    return f"trial-{key}.safetensors"


def _weights_name(key: str) -> str:
    return f"trial-{key}-weights.safetensors"
