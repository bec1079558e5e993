"""The policy file: its schema, reading it, and writing it atomically."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError

from augforest.policy.groups import MAX_GROUPS
from augforest.policy.node import MAX_DEPTH, MAX_NODES, Node
from augforest.policy.ops import nearest_name

FORMAT = "augforest"
VERSION = 1
MAX_BYTES = 8 * 2**20
MAX_FOREST_NODES = 100_000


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


class TreeEntry(_Strict):
    settings: dict[str, JsonValue] = {}
    units: dict[str, str] = {}
    tree: NodeEntry
    importances: dict[str, float] = {}
    provenance: dict[str, JsonValue] = {}


class _Heading(_Strict):
    kind: Literal["tree"] = "tree"
    domain: str


class _Place(_Strict):
    group: Any  # `as_group` checks it.
    weight: float
    share: float | None = None


# The fields of the last base come first in the file.
class Document(TreeEntry, _Heading):
    pass


class Member(TreeEntry, _Place):
    pass


class GrouperEntry(_Strict):
    name: str
    settings: dict[str, JsonValue] = {}


class ForestDocument(_Strict):
    kind: Literal["forest"] = "forest"
    domain: str
    grouper: GrouperEntry | None = None
    mixture: bool | None = None
    trees: list[Member]
    provenance: dict[str, JsonValue] = {}


def read(path: str | os.PathLike[str]) -> Document | ForestDocument:
    """Parse and check a policy file. A fault in it is a `ValueError` that says where it is."""
    with open(Path(path).expanduser(), "rb") as stream:
        return document_in(stream.read(MAX_BYTES + 1))


def document_in(content: bytes) -> Document | ForestDocument:
    fields = parse(content)
    kind = fields.get("kind", "forest" if "trees" in fields else "tree")
    if kind not in ("tree", "forest"):
        raise ValueError(f'"kind" must be "tree" or "forest", not {kind!r}')
    _check_tree_limits(fields.get("tree"), "tree")
    _check_forest_limits(fields.get("trees"))
    schema = ForestDocument if kind == "forest" else Document
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise ValueError(_explain(error, schema)) from None


def content_of(document: Document | ForestDocument) -> bytes:
    return dump(document.model_dump(exclude_none=True))


def parse(content: bytes) -> dict[str, Any]:
    """The fields of a document in this format, but for those that say so."""
    _check_length(content)
    fields = _json_in(content)
    if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
        raise ValueError(f'not a policy file: it lacks "format": "{FORMAT}"')
    _check_version(fields.pop("version", None))
    return fields


def dump(fields: Mapping[str, Any]) -> bytes:
    fields = {"format": FORMAT, "version": VERSION, **fields}
    content = (json.dumps(fields, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()
    _check_length(content)
    return content


def replace_file(path: str | os.PathLike[str], content: bytes) -> None:
    target = Path(path).expanduser()
    if target.exists() and not (target.is_file() or target.is_dir()):
        _write_into(target, content)
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # A draft in a folder of its own gets the usual permissions; a temporary file would be private.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".augforest-") as folder:
        draft = Path(folder, target.name)
        write_to_disk(draft, content)
        if target.is_file():
            shutil.copymode(target, draft)
        os.replace(draft, target)


def write_to_disk(path: Path, content: bytes) -> None:
    """It waits for the disk, so that the file can safely replace another."""
    with path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _write_into(special: Path, content: bytes) -> None:
    """A pipe or a device is not ours to replace. Opening a pipe that nobody reads would hang."""
    try:
        descriptor = os.open(special, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0))
    except OSError as error:
        error.add_note("It is no regular file. Start a pipe's reader first, or name a file.")
        raise
    with open(descriptor, "wb") as stream:
        if special.is_fifo():
            os.set_blocking(descriptor, True)
        stream.write(content)


def _check_length(content: bytes) -> None:
    if len(content) > MAX_BYTES:
        raise ValueError(
            f"a policy file holds at most {MAX_BYTES // 2**20} MiB; "
            "check the path, or shorten the provenance"
        )


def _json_in(content: bytes) -> Any:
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


def _check_forest_limits(members: object) -> None:
    if not isinstance(members, list):
        return
    if len(members) > MAX_GROUPS:
        raise ValueError(f"trees: a forest has at most {MAX_GROUPS:,} groups; merge some")
    count = 0
    for number, member in enumerate(members):
        if isinstance(member, dict):
            count += _check_tree_limits(member.get("tree"), f"trees.{number}.tree")
        if count > MAX_FOREST_NODES:
            raise ValueError(f"trees: a forest has at most {MAX_FOREST_NODES:,} nodes; remove some")


def _check_tree_limits(tree: object, where: str) -> int:
    """Refuse an oversized tree before any work is spent on its nodes."""
    pending = [(tree, where, 1)]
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
    return count


def _explain(error: ValidationError, schema: type[_Strict]) -> str:
    # A misspelt key is also a missing one, and the misspelling is the better clue.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    place = [str(part) for part in fault["loc"]]
    message = fault["msg"]
    if fault["type"] == "extra_forbidden":
        owners: dict[int, type[_Strict]] = {1: schema, 2: GrouperEntry, 3: Member}
        keys = (NodeEntry if "tree" in place[:-1] else owners[len(place)]).model_fields
        message = f"unknown key. Did you mean {nearest_name(place[-1], keys)!r}?"
    elif fault["type"] == "model_type" and "tree" not in place:
        message = "this must be an object, in braces"
    elif fault["type"] == "model_type":
        message = 'a node is an object, such as {"op": "identity"}'
    return f"{'.'.join(place[: MAX_DEPTH + 4])}: {message}"
