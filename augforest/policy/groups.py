"""The subpopulations that a forest has a tree for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self, TypeAlias

Group: TypeAlias = int | str

MAX_GROUPS = 1000


class Grouper(ABC):
    """Finds a sample's group from the sample alone, so that a saved forest can route it."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def groups(self) -> Sequence[Group]:
        """Every group that it can return."""

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments that make this grouper again, as JSON values."""
        return {}

    def fitted(self, inputs: Iterable[Any]) -> Self:
        """A grouper whose bounds suit these inputs."""
        return self

    @abstractmethod
    def __call__(self, inputs: Any) -> list[Group]:
        """The group of each sample in a batch, or a list of one for a single sample."""


def as_group(label: Any) -> Group:
    if type(label) is str or type(label) is int:
        return label
    value = label.tolist() if hasattr(label, "tolist") else label
    while isinstance(value, list) and len(value) == 1:
        (value,) = value
    if isinstance(value, str):
        return str.__str__(value)  # an enum's value, and not its name
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise TypeError(
        f"a group is a whole number or a string, not {label!r}; name missing values, "
        "bin fractions, and join several labels into one string"
    )


def as_groups(labels: Any) -> list[Group]:
    """From one label, or any sequence, array or tensor of them."""
    values = labels.tolist() if hasattr(labels, "tolist") else labels
    many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    values = list(values) if many else [values]
    return values if set(map(type, values)) <= {int, str} else list(map(as_group, values))


def groups_in(dataset: Any, groups: Any, rows: Sequence[int], name: str = "groups") -> list[Group]:
    """The groups of some samples, from a label for each sample or a function of a sample."""
    if callable(groups):
        return [as_group(groups(dataset[row])) for row in rows]
    labels = as_groups(groups)
    if len(labels) != len(dataset):
        raise ValueError(
            f"{name} has {len(labels):,} labels for {len(dataset):,} samples; "
            "give one for each sample, in the data set's order"
        )
    return [labels[row] for row in rows]
