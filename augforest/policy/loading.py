"""From a policy file to its domain's transform."""

import inspect
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from augforest.policy import file, network_file
from augforest.policy.domain import PolicyDomain, Shipped, all_domains, domain_named
from augforest.policy.groups import Group, Grouper, as_group
from augforest.policy.ops import Op, nearest_name
from augforest.policy.tree import TreePolicy, ops_of_pickle


def load(path_or_name: str | os.PathLike[str]) -> Any:
    """Open a saved policy as the transform that wrote it. No code is run from the file.

    A string that is no file's path may be a name from `list_policies()`.

    Raises:
        ValueError: If the file is faulty. The message names the file and the node.
    """
    path = Path(path_or_name).expanduser()
    if isinstance(path_or_name, str) and not path.is_file() and path_or_name == path.stem:
        entry = _shipped(path_or_name)
        if not isinstance(entry.source, Path):
            policy = entry.source()
            policy.provenance = {"origin": entry.origin, "summary": entry.summary}
            return policy
        path = entry.source
    try:
        if network_file.is_one(path):
            return _network(*network_file.read(path))
        return build(file.read(path))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path_or_name)}: {error}") from None


def list_policies() -> list[str]:
    """The names that `load` knows: policies that this library learned, and published ones."""
    return sorted(name for domain in all_domains() for name in domain.shipped)


def _shipped(name: str) -> Shipped:
    def plain(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    for domain in all_domains():
        for known, entry in domain.shipped.items():
            if plain(known) == plain(name):
                return entry
    raise FileNotFoundError(
        f"{name!r} is no file, and no shipped policy. Did you mean "
        f"{nearest_name(name, list_policies())!r}?"
    )


def build(document: file.Document | file.ForestDocument) -> Any:
    domain = domain_named(document.domain)
    if isinstance(document, file.Document):
        return _tree(document, domain)
    members: dict[Group, file.Member] = {}
    trees = {}
    for number, member in enumerate(document.trees):
        try:
            if (group := as_group(member.group)) in members:
                raise ValueError(f"the group {group!r} appears twice; keep one")
            members[group], trees[group] = member, _tree(member, domain)
        except (TypeError, ValueError) as error:
            raise ValueError(f"trees.{number}: {error}") from None
    shares = {group: m.share for group, m in members.items() if m.share is not None}
    forest = domain.forest(
        trees,
        {group: member.weight for group, member in members.items()},
        shares=shares or None,
        grouper=_grouper(document.grouper, domain) if document.grouper else None,
        mixture=_is_mixture(document),
    )
    forest.provenance = dict(document.provenance)
    return forest


def _is_mixture(document: file.ForestDocument) -> bool:
    if document.mixture is not None:
        return document.mixture
    # Files from before that key had one kind of mixture: AutoAugment's 25 equal sub-policies.
    places = [(member.group, member.weight, member.share) for member in document.trees]
    return not document.grouper and places == [(number, 1 / 25, None) for number in range(25)]


def _network(document: network_file.Document, tensors: dict[str, Tensor]) -> Any:
    kinds = domain_named(document.domain).networks
    if document.kind not in kinds:
        raise ValueError(f"kind: this domain has no {document.kind!r}; upgrade augforest")
    policy = kinds[document.kind](document.settings, tensors)
    policy.provenance = dict(document.provenance)
    return policy


def _tree(entry: file.TreeEntry, domain: PolicyDomain) -> TreePolicy[Any]:
    root = entry.tree.to_node()
    _check_not_users_ops(entry, entry.tree, {**domain.ops, **(ops_of_pickle.get() or {})})
    _, *keywords = inspect.signature(type(domain.transform(root))).parameters
    _check_names("settings", entry.settings, keywords)
    policy = domain.transform(root, **entry.settings)
    for op, unit in policy.units.items():
        if entry.units.get(op, unit) != unit:
            raise ValueError(
                f"units.{op}: the file says {entry.units[op]!r}, but the op takes {unit!r}; "
                "convert its magnitudes and correct the unit"
            )
    policy.annotate(entry.importances, entry.provenance)
    return policy


def _check_not_users_ops(
    entry: file.TreeEntry, node: file.NodeEntry, ops: Mapping[str, Op]
) -> None:
    """Refuse to load a built-in op where the file was saved with a user's op of that name."""
    if (op := ops.get(node.op)) and op.extra and op.scale:
        # `save` writes `units` and every `p`, and a unit and a magnitude if the op takes one.
        saved = "units" in entry.model_fields_set and "p" in node.model_fields_set
        unit = entry.units.get(op.name, None if saved and node.magnitude is None else op.scale.unit)
        if unit != op.scale.unit:
            raise ValueError(
                f"this was saved with your own op {op.name!r}, not the built-in one; call "
                f"register_op({op.name!r}, ...) first. To use the built-in op, give it a magnitude "
                f"and set units.{op.name} to {op.scale.unit!r}"
            )
    for other in filter(None, [node.left, node.right, *(node.choices or [])]):
        _check_not_users_ops(entry, other, ops)


def _grouper(entry: file.GrouperEntry, domain: PolicyDomain) -> Grouper:
    if entry.name not in domain.groupers:
        raise ValueError(f"grouper.name: use one of {list(domain.groupers)}, not {entry.name!r}")
    kind = domain.groupers[entry.name]
    _check_names("grouper.settings", entry.settings, inspect.signature(kind).parameters)
    return kind(**entry.settings)


def _check_names(where: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            hint = f"Did you mean {nearest_name(name, known)!r}?" if known else "Remove it"
            raise ValueError(f"{where}.{name}: unknown setting. {hint}")
