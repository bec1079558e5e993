"""From the user's `groups=` to a group for each sample."""

from collections.abc import Mapping, Sequence
from typing import Any

from augforest.data.datasets import Datasets
from augforest.data.samples import UNLABELED, SampleStore
from augforest.policy.groups import Group, Grouper, groups_in


class Grouping:
    """It checks at once all that can be known before the data is read.

    `others` has the labels or the function for each data set but `train`, by its name.
    """

    def __init__(self, datasets: Datasets, groups: Any, **others: Any) -> None:
        if groups is None:
            raise ValueError("groups is None; pass labels, a function or a grouper")
        self._datasets = sets = datasets.by_name
        self._given, known = {"train": groups, **others}, datasets.domain.groupers
        if isinstance(groups, str) and groups in known:
            groups = known[groups]()
        if isinstance(groups, str | Grouper) and type(groups) not in known.values():
            raise ValueError(
                f"groups={groups!r} is no grouper for this data; use one of {list(known)}, "
                "or pass a label for each sample"
            )
        self.grouper = groups if isinstance(groups, Grouper) else None
        for name, given in self._given.items():
            if name != "train" and given is not None and (self.grouper or name not in sets):
                raise ValueError(f"{_argument(name)} has nothing to label; leave it out")
            if name not in sets or self.grouper or (given is None and name == UNLABELED):
                continue
            if given is None and not callable(groups):
                raise ValueError(
                    f"groups are labels, so pass those of {name} as {_argument(name)}="
                )
            self._given[name] = groups if given is None else given
            groups_in(sets[name], self._given[name], [], _argument(name))

    def known_without_reading(self) -> list[Group]:
        """Every label; or, from a function, that of the first sample."""
        train, groups = self._datasets["train"], self._given["train"]
        return groups_in(train, groups, range(1 if callable(groups) else len(train)))

    def assign(self, stores: Mapping[str, SampleStore], rows: Mapping[str, Sequence[int]]) -> None:
        if self.grouper:
            self.grouper = self.grouper.fitted(iter(stores["train"]))
        for name, store in stores.items():
            if self.grouper:
                store.groups = [self.grouper(item)[0] for item in store]
            elif self._given[name] is not None:
                store.groups = groups_in(self._datasets[name], self._given[name], rows[name])


def _argument(name: str) -> str:
    return "groups" if name == "train" else f"{name}_groups"
