"""The policy file: its schema, reading it, and writing it atomically."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from augforest.policy.node import MAX_DEPTH, MAX_NODES, Node
from augforest.policy.ops import nearest_name

FORMAT = "augforest"
VERSION = 1
MAX_BYTES = 8 * 2**20


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class NodeEntry(_Strict):
    op: str
    magnitude: Any = None  # Node checks it, with a clearer message than a union would give.
    p: float = 1.0
    choices: list[NodeEntry] | None = None
    left: NodeEntry | None = None
    right: NodeEntry | None = None

    @classmethod
    def of(cls, node: Node) -> NodeEntry:
        return cls(
            op=node.op,
            magnitude=node.magnitude,
            p=node.p,
            choices=[cls.of(choice) for choice in node.choices] or None,
            left=cls.of(node.left) if node.left else None,
            right=cls.of(node.right) if node.right else None,
        )

    def to_node(self, where: str = "tree") -> Node:
        left = self.left.to_node(f"{where}.left") if self.left else None
        right = self.right.to_node(f"{where}.right") if self.right else None
        choices = [c.to_node(f"{where}.choices.{i}") for i, c in enumerate(self.choices or [])]
        try:
            return Node(self.op, self.magnitude, self.p, left, right, choices=choices)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{where} ({self.op!r}): {error}") from None


class Document(_Strict):
    kind: Literal["tree"] = "tree"
    domain: str
    settings: dict[str, JsonValue] = {}
    units: dict[str, str] = {}
    tree: NodeEntry
    importances: dict[str, float] = {}
    provenance: dict[str, JsonValue] = {}


def read(path: str | os.PathLike[str]) -> Document:
    """Parse and check a policy file. A fault in it is a `ValueError` that says where it is."""
    with open(Path(path).expanduser(), "rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    _check_length(content)
    fields = _parse(content)
    if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
        raise ValueError(f'not a policy file: it lacks "format": "{FORMAT}"')
    _check_version(fields.pop("version", None))
    _check_tree_limits(fields.get("tree"))
    try:
        return Document.model_validate(fields)
    except ValidationError as error:
        raise ValueError(_explain(error)) from None


def write(document: Document, path: str | os.PathLike[str]) -> None:
    fields = {"format": FORMAT, "version": VERSION, **document.model_dump(exclude_none=True)}
    content = (json.dumps(fields, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()
    _check_length(content)
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # A draft in a folder of its own gets the usual permissions; a temporary file would be private.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".augforest-") as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        os.replace(draft, target)


def _check_length(content: bytes) -> None:
    if len(content) > MAX_BYTES:
        raise ValueError(
            f"a policy file holds at most {MAX_BYTES // 2**20} MiB; "
            "check the path, or shorten the provenance"
        )


def _parse(content: bytes) -> Any:
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not valid JSON at line {error.lineno}, column {error.colno} ({error.msg}); "
            "correct it there, or restore the file if it was cut short"
        ) from None
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not text; save the file as UTF-8 JSON") from None
    except RecursionError:
        raise ValueError(f"nested too deeply; a tree's depth is at most {MAX_DEPTH}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            owner = f" in the node {fields['op']!r}" if "op" in fields else ""
            raise ValueError(f"the key {key!r} appears twice{owner}; keep one")
        fields[key] = value
    return fields


def _check_version(version: object) -> None:
    if isinstance(version, int | float) and version > VERSION:
        raise ValueError(
            f"format version {version} is newer than this release reads ({VERSION}); "
            "upgrade augforest"
        )
    if version != VERSION:
        raise ValueError(f'"version" must be the number {VERSION}, not {version!r}')


def _check_tree_limits(tree: object) -> None:
    """Refuse an oversized tree before any work is spent on its nodes."""
    pending = [(tree, "tree", 1)]
    count = 1
    while pending:
        entry, where, depth = pending.pop()
        if not isinstance(entry, dict):
            continue
        if depth > MAX_DEPTH:
            raise ValueError(f"{where}: a tree's depth is at most {MAX_DEPTH}; shorten this branch")
        sides = [side for side in ("left", "right") if entry.get(side) is not None]
        choices = entry["choices"] if isinstance(entry.get("choices"), list) else []
        count += len(sides) + len(choices)
        if count > MAX_NODES:
            raise ValueError(f"{where}: a tree has at most {MAX_NODES:,} nodes; remove some")
        pending += [(entry[side], f"{where}.{side}", depth + 1) for side in sides]
        pending += [(choice, f"{where}.choices.{i}", depth) for i, choice in enumerate(choices)]


def _explain(error: ValidationError) -> str:
    # A misspelt key is also a missing one, and the misspelling is the better clue.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    place = [str(part) for part in fault["loc"]]
    message = fault["msg"]
    if fault["type"] == "extra_forbidden":
        keys = (NodeEntry if len(place) > 1 else Document).model_fields
        message = f"unknown key. Did you mean {nearest_name(place[-1], keys)!r}?"
    elif fault["type"] == "model_type":
        message = 'a node is an object, such as {"op": "identity"}'
    return f"{'.'.join(place[: MAX_DEPTH + 4])}: {message}"
