"""How the core finds images, graphs or any other kind of data.

A domain is an object named by an entry point in the group `augforest.domains`. Every domain is
imported to recognise a sample, so its module must leave heavy imports until they are needed.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal, Protocol

from torch import Tensor

from augforest.datasets import Problem
from augforest.policy.forest import ForestPolicy
from augforest.policy.groups import Grouper
from augforest.policy.node import Node
from augforest.policy.ops import Op
from augforest.policy.tree import TreePolicy


@dataclass(frozen=True)
class Hints:
    """What practice knows about a domain's ops, and the default search starts from.

    Attributes:
        settings: For the transforms that it builds.
        symmetries: Ops that lose no information. Forward passes alone decide on them.
        staples: Ops that usually earn a node of their own. Each is raced at several magnitudes.
        blends: Sets of op families. The useful ops of each set are raced as one `any_of`.
        optimism: The standard errors of doubt that go in favour of augmenting. It is negative
            where augmentation often harms, so that a gain must be shown.
        mixed_precision: Whether it is safe as the default on CUDA. It is not for graphs, where a
            sum over nodes in bfloat16 stops growing at 256.
        value_range: Where an input's values lie before `post_transform`, if that is known.
    """

    settings: Mapping[str, Any] = field(default_factory=dict)
    symmetries: Collection[str] = ()
    staples: Collection[str] = ()
    blends: Sequence[Collection[str]] = ()
    optimism: float = -1.0
    mixed_precision: bool = False
    value_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Shipped:
    """A policy that `load` knows by name: a file in the package, or a function that builds it."""

    origin: Literal["learned", "published"]
    summary: str
    source: Path | Callable[[], Any]


class Viewer(Protocol):
    def first(self, samples: Any, count: int) -> Sequence[Any]:
        """Up to `count` inputs from a sample, a batch or a data set, ready for `draw`."""

    def draw(self, axes: Any, item: Any) -> None:
        """Draw one of those inputs, or what a policy made of it, on matplotlib's axes."""


class Domain(Protocol):
    """An input is a sample without its label. A batch is collated inputs, with `.to(device)`."""

    @property
    def ops(self) -> Mapping[str, Op]:
        """Every op by name, those that users registered included."""

    @property
    def paper_space(self) -> Sequence[Node]:
        """The (op, magnitude) options of `search="paper"`."""

    @property
    def hints(self) -> Hints: ...

    @property
    def groupers(self) -> Mapping[str, type[Grouper]]:
        """The built-in groupers, by name."""

    @property
    def networks(self) -> Mapping[str, Callable[[Mapping[str, Any], Mapping[str, Tensor]], Any]]:
        """For each kind of neural augmenter, what makes one from its saved settings and tensors."""

    @property
    def shipped(self) -> Mapping[str, Shipped]: ...

    @property
    def viewer(self) -> Viewer: ...

    def read_folder(self, path: Path) -> Problem | None:
        """For `read_dataset`. `None` says that the path holds no data of this domain."""

    def fitted(self, inputs: Iterable[Any]) -> "Domain":
        """This domain, with what all of a fit's inputs show as settings of each policy it makes."""

    def fixed_policies(self, item: Any, objective: str) -> Mapping[str, TreePolicy[Any]]:
        """The policies that users have for nothing, by name, for inputs like this one."""

    def recognises(self, sample: Any) -> bool:
        """Whether this item of a data set belongs to the domain."""

    def prepare(self, sample: Any, pre_transform: Callable[[Any], Any] | None) -> tuple[Any, Any]:
        """A sample's input, which shares no memory with it, and its label or `None`."""

    def tensors(self, item: Any) -> Sequence[Tensor]:
        """The dense tensors that an input holds."""

    def collate(self, inputs: Sequence[Any]) -> Any:
        """A new batch. Raises `ValueError` if the inputs cannot share one."""

    def separate(self, batch: Any) -> Sequence[Any]:
        """The inputs in a batch."""

    def model_input(self, batch: Any, post_transform: Callable[[Any], Any] | None) -> Any:
        """What the model is called with."""

    def change(self, before: Any, after: Any) -> float:
        """How much an op changed a batch, from 0 for not at all to about 1 for entirely."""

    def transform(self, root: Node, **settings: Any) -> TreePolicy[Any]:
        """The callable policy for a tree."""

    def forest(self, *arguments: Any, **options: Any) -> ForestPolicy[Any]:
        """The callable policy for the arguments of `ForestPolicy`."""


@cache
def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="augforest.domains")}


def domain_named(name: str) -> Domain:
    if name not in _installed():
        raise ValueError(
            f"no installed package provides the domain {name!r}; "
            f"install it, or use one of {sorted(_installed())}"
        )
    return _installed()[name].load()


def all_domains() -> list[Domain]:
    return [domain_named(name) for name in sorted(_installed())]


def domain_of(sample: Any) -> Domain:
    for domain in all_domains():
        if domain.recognises(sample):
            return domain
    parts = sample if isinstance(sample, tuple | list) else [sample]
    raise TypeError(
        f"no installed domain ({', '.join(sorted(_installed()))}) recognises a sample made of "
        f"({', '.join(type(part).__name__ for part in parts[:5])}); "
        "a data set must return (image, label) pairs, or PyG Data with a label in y"
    )
