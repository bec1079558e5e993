"""What a fit needs from images, graphs or any other kind of data."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from torch import Tensor

from augforest.policy.domain import PolicyDomain
from augforest.policy.node import Node
from augforest.transforms import Forest, Tree


@dataclass(frozen=True)
class SearchHints:
    """What practitioners know about a domain, and the default search starts from.

    Attributes:
        settings: For the transforms that the search builds.
        symmetries: Ops that lose no information. They are added without training with them.
        usual_ops: Ops that help on most data. Each is trained with at several magnitudes.
        family_sets: Sets of op families. The harmless ops of each set are tried as one `any_of`.
        required_lead: By how many standard errors augmentation must beat no augmentation. It is
            negative where augmentation seldom harms, and may then be a little behind.
        mixed_precision: Whether it is safe as the default on CUDA. It is not for graphs, where a
            sum over nodes in bfloat16 stops growing at 256.
        value_range: Where an input's values lie before `post_transform`, if that is known.
    """

    settings: Mapping[str, Any] = field(default_factory=dict)
    symmetries: Collection[str] = ()
    usual_ops: Collection[str] = ()
    family_sets: Sequence[Collection[str]] = ()
    required_lead: float = 1.0
    mixed_precision: bool = False
    value_range: tuple[float, float] | None = None


class FitDomain(PolicyDomain, Protocol):
    """A sample is an input and its target. Collated inputs have `.to(device)` and `.clone()`."""

    @property
    def paper_space(self) -> Sequence[Node]:
        """The (op, magnitude) options of `search="paper"`."""

    @property
    def hints(self) -> SearchHints: ...

    def transform(self, root: Node, **settings: Any) -> Tree[Any]: ...

    def forest(self, *arguments: Any, **options: Any) -> Forest[Any]: ...

    def fitted(self, inputs: Iterable[Any]) -> "FitDomain":
        """A domain whose policies get the settings that these inputs need."""

    def fixed_policies(self, item: Any, objective: str) -> Mapping[str, Tree[Any]]:
        """The published policies that a search must beat, by name, for inputs like this one."""

    def recognises(self, sample: Any) -> bool:
        """Whether this item of a data set belongs to the domain."""

    def prepare(self, sample: Any, pre_transform: Callable[[Any], Any] | None) -> tuple[Any, Any]:
        """A sample's input, which shares no memory with it, and its target or `None`."""

    def tensors(self, item: Any) -> Sequence[Tensor]:
        """The values in an input, as dense tensors."""

    def collate(self, inputs: Sequence[Any]) -> Any:
        """Raises `ValueError` if the inputs cannot share a batch."""

    def separate(self, collated: Any, /) -> Sequence[Any]: ...

    def model_input(self, collated: Any, /) -> Any:
        """Collated inputs in the form that `post_transform` and the model take."""

    def change(self, before: Any, after: Any) -> float:
        """How much an op changed collated inputs, from 0 for not at all to about 1 for entirely."""
