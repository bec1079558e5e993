"""The file of a neural augmenter: safetensors, with a document in its metadata."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError
from torch import Tensor

from augforest.policy import file

MAX_BYTES = 2**31

_SchemaT = TypeVar("_SchemaT", bound=BaseModel)


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    kind: str
    domain: str
    settings: dict[str, JsonValue]
    provenance: dict[str, JsonValue] = {}


def is_one(path: str | os.PathLike[str]) -> bool:
    """safetensors opens with the 8-byte length of a JSON object, and then that object."""
    with open(Path(path).expanduser(), "rb") as stream:
        return stream.read(9)[4:] == b"\0\0\0\0{"


def read(path: str | os.PathLike[str]) -> tuple[Document, dict[str, Tensor]]:
    path = Path(path).expanduser()
    _check_length(path.stat().st_size)
    try:
        with safetensors.safe_open(path, "pt") as opened:
            text = (opened.metadata() or {}).get(file.FORMAT)
            if text is None:
                raise ValueError("these weights are no augmenter; pass a file from policy.save")
            document = checked(Document, file.parse(text.encode()))
            # Copies, since the file that they are mapped from may be overwritten.
            return document, {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"the file is damaged or cut short ({error}); restore it") from None


def write(document: Document, tensors: Mapping[str, Tensor], path: str | os.PathLike[str]) -> None:
    text = file.dump(document.model_dump()).decode()
    content = safetensors.torch.save(host_copies(tensors), {file.FORMAT: text})
    _check_length(len(content))
    file.replace_file(path, content)


def host_copies(state: Mapping[str, Any]) -> dict[str, Tensor]:
    """The tensors of a state dict, in the form that safetensors can save."""
    return {
        name: value.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, value in state.items()
        if isinstance(value, Tensor)
    }


def checked(schema: type[_SchemaT], fields: Mapping[str, Any]) -> _SchemaT:
    """The fields as a `schema`, or a one-line `ValueError`."""
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, fault['loc'][:4]))}: {fault['msg']}") from None


def _check_length(length: int) -> None:
    if length > MAX_BYTES:
        raise ValueError(
            f"an augmenter's file holds at most {MAX_BYTES // 2**30} GiB; "
            "check the path, or name a smaller encoder"
        )


def joined(parts: Mapping[str, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Several sets of named tensors as one, with each name behind that of its set."""
    return {f"{part}.{k}": v for part, tensors in parts.items() for k, v in tensors.items()}


def part(tensors: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    """One of the sets that `joined` was given."""
    prefix = f"{name}."
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
