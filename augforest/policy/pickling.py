"""Pickles of policies, which frameworks put in their checkpoints and send to workers.

A pickle holds what the policy's file would, with ops by name, and none of the tables that are built
from it. So it keeps its meaning in later releases. Pickles name the two `restore` functions: keep
their paths and arguments.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from augforest.policy import file, loading
from augforest.policy.domain import domain_named
from augforest.policy.forest import ForestPolicy
from augforest.policy.node import IDENTITY, Node
from augforest.policy.ops import Op
from augforest.policy.tree import TreePolicy, ops_of_pickle
from augforest.policy.uniforms import rank_of_pickle

# They may hold more than a file can.
_NOTES = {"report", "provenance", "_importances", "training"}


def reduce_tree(tree: TreePolicy[Any], rank: int) -> tuple[Any, ...]:
    root, settings = file.NodeEntry.of(tree.root), tree.settings
    document = file.Document(domain=tree.domain, settings=settings, units=tree.units, tree=root)
    content = file.content_of(document)
    # Unlike a file, it brings the user's own ops along: a spawned worker has not registered them.
    own_ops = {op.name: op for op in tree.ops if op.is_custom}
    subclass, state = _beyond(_plain_policies(tree.domain)[0], tree)
    return restore_tree, (content, own_ops, rank, subclass), state


def reduce_forest(forest: ForestPolicy[Any], rank: int) -> tuple[Any, ...]:
    options = {name: getattr(forest, name) for name in ("weights", "shares", "grouper", "mixture")}
    subclass, state = _beyond(_plain_policies(forest.domain)[1], forest)
    return restore_forest, (forest.domain, dict(forest.trees), options, rank, subclass), state


def restore_tree(
    content: bytes, own_ops: Mapping[str, Op], rank: int, subclass: type | None
) -> TreePolicy[Any]:
    with _unpickling(own_ops, rank):
        return _as_instance(subclass, loading.build(file.document_in(content)))


def restore_forest(
    domain: str, trees: Any, options: Mapping[str, Any], rank: int, subclass: type | None
) -> ForestPolicy[Any]:
    with _unpickling({}, rank):
        return _as_instance(subclass, domain_named(domain).forest(trees, **options))


@contextmanager
def _unpickling(own_ops: Mapping[str, Op], rank: int) -> Iterator[None]:
    ops_token, rank_token = ops_of_pickle.set(own_ops), rank_of_pickle.set(rank)
    try:
        yield
    finally:
        ops_of_pickle.reset(ops_token)
        rank_of_pickle.reset(rank_token)


def _beyond(plain: object, policy: object) -> tuple[type | None, dict[str, Any]]:
    """The user's subclass, if any, and the attributes that building the policy does not give."""
    state = {k: v for k, v in vars(policy).items() if k in _NOTES or k not in vars(plain)}
    return None if type(policy) is type(plain) else type(policy), state


def _as_instance(subclass: type | None, policy: Any) -> Any:
    if subclass is not None:
        policy.__class__ = subclass
    return policy


@cache
def _plain_policies(domain: str) -> tuple[object, object]:
    tree = domain_named(domain).transform(Node(IDENTITY))
    return tree, domain_named(domain).forest({0: tree})
