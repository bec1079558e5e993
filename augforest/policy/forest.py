"""What every domain's forest transform shares."""

import copy
import math
from bisect import bisect_right
from collections.abc import Callable, Mapping
from itertools import accumulate
from numbers import Real
from types import MappingProxyType
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import Dataset

from augforest.policy.base import Policy
from augforest.policy.groups import MAX_GROUPS, Group, Grouper, as_group, as_groups, groups_in
from augforest.policy.node import Node
from augforest.policy.paths import PathSampler
from augforest.policy.sampling import GroupSampler
from augforest.policy.text import describe_tree
from augforest.policy.tree import TreePolicy
from augforest.policy.uniforms import Uniforms

TreeT = TypeVar("TreeT", bound=TreePolicy[Any])


class ForestPolicy(Policy, Generic[TreeT]):
    """A tree and a weight for each group.

    Args:
        trees: Each group's `TreeTransform` or root node.
        weights: Each group's part of the training loss. They are scaled to sum to 1, and are equal
            by default.
        shares: Each group's part of the data that the weights were fitted on, if that is known.
        grouper: Finds a sample's group when the call names none.
        mixture: Whether the trees are alternatives for any sample, as AutoAugment's are. A call
            that names no group then draws a tree by weight.

    Attributes:
        model: The model that `fit_forest` trained with the weights. It is not saved.
        report: The evidence from `fit_forest`. It is not saved either.
        provenance: JSON values that say where the forest came from. They are saved with it.
    """

    tree_type: ClassVar[Any]

    def __init__(
        self,
        trees: Mapping[Any, TreeT | Node],
        weights: Mapping[Any, float] | None = None,
        *,
        shares: Mapping[Any, float] | None = None,
        grouper: Grouper | None = None,
        mixture: bool = False,
    ) -> None:
        if not isinstance(trees, Mapping) or not 0 < len(trees) <= MAX_GROUPS:
            raise ValueError(f"trees must be a dict from 1 to {MAX_GROUPS:,} groups to their trees")
        super().__init__()
        self._trees: dict[Group, TreeT] = {
            as_group(group): tree if isinstance(tree, self.tree_type) else self.tree_type(tree)
            for group, tree in trees.items()
        }
        self._numbers = {group: number for number, group in enumerate(self._trees)}
        self._tree_list = list(self._trees.values())
        self._weights = self._parts(
            "weights", dict.fromkeys(trees, 1) if weights is None else weights
        )
        self._shares = None if shares is None else self._parts("shares", shares)
        self._bounds = list(accumulate(self._weights.values()))
        self._bounds = [bound / self._bounds[-1] for bound in self._bounds]
        self._uniforms = Uniforms(1)
        if grouper and (missing := [g for g in grouper.groups if g not in self._trees]):
            raise ValueError(f"the grouper can return {missing[0]!r}; give that group a tree")
        if grouper and mixture:
            raise ValueError("a mixture draws its trees by weight; leave out grouper or mixture")
        self.grouper, self.mixture = grouper, bool(mixture)
        # In a tuple, so that a forest that is an `nn.Module` does not register it as a submodule.
        self._model: tuple[nn.Module, ...] = ()
        self.report: Any = None
        self.provenance: dict[str, Any] = {}
        self._prepare()

    def _prepare(self) -> None:
        """A domain builds here what it needs to apply the trees."""

    @property
    def domain(self) -> str:
        return self.tree_type.domain

    @property
    def trees(self) -> Mapping[Group, TreeT]:
        return MappingProxyType(self._trees)

    @property
    def weights(self) -> dict[Group, float]:
        return dict(self._weights)

    @property
    def shares(self) -> dict[Group, float] | None:
        return None if self._shares is None else dict(self._shares)

    @property
    def model(self) -> nn.Module | None:
        return self._model[0] if self._model else None

    def keep_model(self, model: nn.Module) -> None:
        self._model = (model,)

    def importances(self) -> dict[Group, dict[str, float]]:
        return {group: tree.importances() for group, tree in self._trees.items()}

    def with_settings(self, **settings: Any) -> Self:
        """A copy of this forest whose trees have other keyword arguments."""
        return self._with_trees({g: t.with_settings(**settings) for g, t in self._trees.items()})

    def with_shares(self, groups: Any) -> Self:
        """A copy of this forest whose shares are counted from a whole data set's groups."""
        counts = self.numbers_of(groups).bincount(minlength=len(self._trees)).tolist()
        forest = self._with_trees(self._trees)
        forest._shares = self._parts("shares", dict(zip(self._trees, counts, strict=True)))
        return forest

    def loss_weights(self, groups: Any) -> Tensor:
        """A factor for the loss of each sample in these groups. Over the data, their mean is 1."""
        numbers = self.numbers_of(groups)
        if self._shares is None:
            raise ValueError(
                "this forest does not know each group's share of the data, which one batch cannot "
                "tell; first call forest = forest.with_shares(the groups of the whole data set)"
            )
        factors = self._factors(numbers)[numbers].float()
        return factors.to(groups.device) if isinstance(groups, Tensor) else factors

    def sampler(self, groups: Any, *, seed: int | None = None) -> GroupSampler:
        """For a DataLoader over samples in these groups. Use this or `loss_weights`, not both."""
        numbers = self.numbers_of(groups)
        return GroupSampler(numbers, self.weights_among(numbers), seed)

    def dataset(
        self, dataset: Any, groups: Any = None, transform: Callable[[Any], Any] | None = None
    ) -> "ForestDataset":
        """The data set with each sample's own tree applied, and then `transform`.

        `groups` has a label for each sample, or is a function of a sample. By default, it is the
        forest's grouper.
        """
        if groups is None and (grouper := self.grouper):
            labels = [grouper(dataset[row])[0] for row in range(len(dataset))]
        elif groups is None:
            raise ValueError("this forest has no grouper; pass each sample's group as groups=")
        else:
            labels = groups_in(dataset, groups, range(len(dataset)))
        self.numbers_of(labels)
        return ForestDataset(dataset, labels, self, transform)

    def file_content(self) -> bytes:
        from augforest.policy import file

        shares = self._shares or {}
        members = [
            file.Member(group=g, weight=self._weights[g], share=shares.get(g), **t.file_fields())
            for g, t in self._trees.items()
        ]
        found = self.grouper
        grouper = file.GrouperEntry(name=found.name, settings=found.settings) if found else None
        facts: dict[str, Any] = {"domain": self.domain, "provenance": self.provenance}
        facts |= {"grouper": grouper, "mixture": self.mixture}
        return file.content_of(file.ForestDocument(trees=members, **facts))

    def titled_trees(self) -> list[tuple[str, Any]]:
        return [(f"{g}: weight {self._weights[g]:.2g}", tree) for g, tree in self._trees.items()]

    def trace(self, sample: Any, group: Any = None) -> tuple[Any, list[str]]:
        # The caption names the group, so a preview may show any.
        unknown = group is None and self.grouper is None
        number = self._draw_one() if unknown else self.route_one(sample, group)
        result, steps = self._tree_list[number].trace(sample)
        return result, [f"[{list(self._trees)[number]}]", *steps]

    def numbers_of(self, groups: Any) -> Tensor:
        """Each group's position among the trees."""
        return torch.from_numpy(self._numbers_of(as_groups(groups)))

    def weights_among(self, numbers: Tensor) -> Tensor:
        """Each group's part of the loss, in a data set whose samples are in these groups."""
        weights = self._factors(numbers) * numbers.bincount(minlength=len(self._trees))
        if not weights.sum() > 0:
            raise ValueError("no sample is in a group that has any weight; check the groups")
        return weights / weights.sum()

    def augment_sample(
        self, sample: Any, group: Group, then: Callable[[Any], Any] | None = None
    ) -> Any:
        """An item of a data set, with its input augmented and then transformed."""
        tree: Any = self._trees[group]
        return tree(sample) if then is None else then(tree(sample))

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__}({f'grouper={self.grouper}' if self.grouper else ''})"]
        for group, tree in self._trees.items():
            share = "" if self._shares is None else f", share {self._shares[group]:.3g}"
            lines.append(f"{group!r}: weight {self._weights[group]:.3g}{share}")
            text = describe_tree(tree.root, tree.importances())
            lines += [f"  {line}" for line in text.splitlines()]
        return "\n".join(lines)

    def route_one(self, inputs: Any, group: Any) -> int:
        """The position of a sample's tree."""
        if group is None:
            grouper = self.grouper
            if grouper is None:
                self._check_may_draw()
                return self._draw_one()
            (group,) = grouper(inputs)
        number = self._numbers.get(group) if type(group) is str or type(group) is int else None
        return self.route(inputs, group, 1).item() if number is None else number

    def route(self, inputs: Any, group: Any, count: int) -> NDArray[np.int64]:
        """The position of the tree for each of `count` samples."""
        if group is None and self.grouper is None:
            self._check_may_draw()
            return np.searchsorted(self._bounds, self._uniforms.many(count)[:, 0], "right")
        groups = self.grouper(inputs) if self.grouper and group is None else as_groups(group)
        if len(groups) not in (1, count):
            raise ValueError(
                f"group has {len(groups)} labels for {count} samples; give 1 or {count}"
            )
        numbers = self._numbers_of(groups)
        return numbers if len(groups) == count else numbers.repeat(count)

    def _draw_one(self) -> int:
        return bisect_right(self._bounds, self._uniforms.one().item())

    def _check_may_draw(self) -> None:
        if not self.mixture and len(self._trees) > 1:
            raise ValueError(
                f"this forest has a tree for each of the groups {self._names()}, and cannot tell "
                "a sample's; call it with group=, or use forest.dataset(data, groups) in place of "
                "Compose. If any tree suits any sample, build it with mixture=True"
            )

    def _names(self) -> str:
        return ", ".join(map(repr, list(self._trees)[:20]))

    def _joint_sampler(self, ops: Mapping[str, Any]) -> tuple[PathSampler[Any], Uniforms]:
        """For batches. Each op is the one that its tree was built with."""
        trees = self._tree_list
        sampler = PathSampler([tree.root for tree in trees], ops, [tree.ops for tree in trees])
        return sampler, Uniforms(sampler.width)

    def _with_trees(self, trees: Mapping[Group, TreeT]) -> Self:
        forest = type(self)(
            trees, self._weights, shares=self._shares, grouper=self.grouper, mixture=self.mixture
        )
        forest._model, forest.report = self._model, self.report
        forest.provenance = copy.deepcopy(self.provenance)
        return forest

    def _numbers_of(self, groups: list[Group]) -> NDArray[np.int64]:
        try:
            return np.fromiter(map(self._numbers.__getitem__, groups), np.int64, len(groups))
        except KeyError as unknown:
            raise ValueError(
                f"the forest has no tree for the group {unknown}, only for {self._names()}; "
                "fit it with samples of that group, or name one whose tree suits them"
            ) from None

    def _factors(self, numbers: Tensor) -> Tensor:
        weights = torch.tensor(list(self._weights.values()), dtype=torch.float64, device="cpu")
        if self._shares is None:
            counts = numbers.bincount(minlength=len(weights))
            weights = weights * (counts > 0)
            return (weights / weights.sum() * len(numbers) / counts).nan_to_num(0, 0)
        shares = weights.new_tensor(list(self._shares.values()))
        # No weight was learned for a group that had no samples, so its factor is 1.
        return torch.where(shares > 0, weights / shares, 1)

    def _parts(self, name: str, values: Mapping[Any, float]) -> dict[Group, float]:
        given = {as_group(group): value for group, value in values.items()}
        if odd := set(given) ^ set(self._trees):
            raise ValueError(f"{name} and trees differ in the group {odd.pop()!r}; give both all")
        for group, value in given.items():
            if not (isinstance(value, Real) and 0 <= value < math.inf):
                raise ValueError(f"{name}[{group!r}] must be a number from 0 up, not {value!r}")
        total = float(sum(given.values()))
        if not 0 < total < math.inf:
            raise ValueError(f"{name} sum to {total:g}; make them sum to 1")
        # Scaling again what was scaled once would change a saved forest's last digits.
        total = 1.0 if math.isclose(total, 1, rel_tol=1e-12) else total
        return {group: float(given[group]) / total for group in self._trees}


class ForestDataset(Dataset[Any]):
    """A data set whose samples each get their group's tree. `groups` has each sample's group."""

    def __init__(
        self,
        dataset: Any,
        groups: list[Group],
        forest: ForestPolicy[Any],
        transform: Callable[[Any], Any] | None,
    ) -> None:
        self.dataset, self.groups, self.forest, self.transform = dataset, groups, forest, transform

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, index: int) -> Any:
        return self.forest.augment_sample(self.dataset[index], self.groups[index], self.transform)
