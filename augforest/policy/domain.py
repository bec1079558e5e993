"""How the core finds images, graphs or any other kind of data.

A domain is an object that an entry point in the group `augforest.domains` names. It has one
protocol for each user: `PolicyDomain` here, `FitDomain` in `data/domain.py`, and `FolderDomain` in
`data/on_disk.py`. Every domain is imported to recognise a sample, so its module must leave heavy
imports until they are needed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal, Protocol

from torch import Tensor

from augforest.policy.forest import ForestPolicy
from augforest.policy.groups import Grouper
from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest.policy.tree import TreePolicy


@dataclass(frozen=True)
class Shipped:
    """A policy that `load` knows by name: a file in the package, or a function that builds it."""

    origin: Literal["learned", "published"]
    summary: str
    source: Path | Callable[[], Any]


class PolicyDomain(Protocol):
    """What loading a policy needs."""

    @property
    def ops(self) -> Mapping[str, Op]:
        """Every op by name, those that users registered included."""

    @property
    def groupers(self) -> Mapping[str, type[Grouper]]:
        """The built-in groupers, by name."""

    @property
    def networks(self) -> Mapping[str, Callable[[Mapping[str, Any], Mapping[str, Tensor]], Any]]:
        """For each kind of neural augmenter, what makes one from its saved settings and tensors."""

    @property
    def shipped(self) -> Mapping[str, Shipped]: ...

    def transform(self, root: Node, **settings: Any) -> TreePolicy[Any]:
        """The callable policy for a tree."""

    def forest(self, *arguments: Any, **options: Any) -> ForestPolicy[Any]:
        """The callable policy for the arguments of `ForestPolicy`."""


@cache
def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="augforest.domains")}


def domain_named(name: str) -> Any:
    if name not in _installed():
        raise ValueError(
            f"no installed package provides the domain {name!r}; "
            f"install it, or use one of {sorted(_installed())}"
        )
    return _installed()[name].load()


def all_domains() -> list[Any]:
    return [domain_named(name) for name in sorted(_installed())]
