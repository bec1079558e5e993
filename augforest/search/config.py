"""The options that `fit_tree` and `fit_forest` have beside those of training."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal, TypeAlias, get_args

from augforest.arguments import check_choice, checked_int
from augforest.data.domain import FitDomain
from augforest.data.samples import UNLABELED
from augforest.policy.node import IDENTITY, Node
from augforest.policy.ops import resolve
from augforest.training.config import TrainingConfig, TrainingOptions

SearchName: TypeAlias = Literal["race", "paper", "retrain", "exhaustive"]

# A full tree of this depth still fits in a policy file.
MAX_SEARCH_DEPTH = 12


class SearchOptions(TrainingOptions, total=False):
    seed: int
    budget: float | None
    search: SearchName
    max_samples: int | None
    ops: Iterable[str | Node] | None
    max_depth: int


@dataclass
class SearchConfig(TrainingConfig):
    budget: float | None = None
    search: SearchName = "race"
    max_samples: int | None = 4000
    ops: Iterable[str | Node] | None = None
    max_depth: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("search", self.search, get_args(SearchName))
        self.max_depth = checked_int("max_depth", self.max_depth, 1, MAX_SEARCH_DEPTH)
        if self.max_samples is not None:
            self.max_samples = checked_int("max_samples", self.max_samples, 4)
        if self.budget is not None and not (isinstance(self.budget, Real) and self.budget >= 0):
            raise ValueError(f"budget must be a number of seconds, not {self.budget!r}")
        if self.ops is not None:
            self.ops = [self.ops] if isinstance(self.ops, str | Node) else list(self.ops)

    @property
    def seconds(self) -> float:
        return math.inf if self.budget is None else self.budget

    def limits(self, train: int | None) -> dict[str, int | None]:
        """The most samples of each set, for a search that may use so many training samples."""
        unlabeled = 10 if self.objective == "semi_supervised" else 1
        return {"train": train, "val": train and train // 2, UNLABELED: train and train * unlabeled}

    def options(self, domain: FitDomain) -> list[Node]:
        """What the search chooses from. A name stands for an op at each of its usual magnitudes."""
        published = domain.paper_space if self.search == "paper" else ()
        if self.ops is None and published:
            return list(published)
        usual = [name for name, op in domain.ops.items() if not op.extra]
        options: list[Node] = []
        for number, entry in enumerate(usual if self.ops is None else self.ops):
            if not isinstance(entry, str | Node) or (isinstance(entry, Node) and entry.children):
                raise TypeError(
                    f"ops[{number}] must be an op's name or a childless Node, such as 'rotate' or "
                    f"Node('rotate', (-10, 10)), not {entry!r}; to offer a transform, name it "
                    "with register_op"
                )
            node = Node(entry) if isinstance(entry, str) else replace(entry, p=1)
            node = resolve(node, domain.ops, f"ops[{number}]")
            if node.op == IDENTITY:
                continue  # Adding nothing always competes.
            if isinstance(entry, Node):
                options.append(node)
            else:
                own = [option for option in published if option.op == entry]
                options += own or [Node(entry, size) for size in domain.ops[entry].trials]
        if not options:
            raise ValueError("ops names nothing to search; list some ops, or leave it out for all")
        # The order breaks ties, so it must not depend on how `ops` was listed.
        return sorted(set(options), key=repr)
