"""What every domain's tree transform shares."""

from collections.abc import Mapping
from contextvars import ContextVar, copy_context
from typing import Any, ClassVar, Generic, Self

import torch

from augforest.policy.base import Policy
from augforest.policy.node import Node
from augforest.policy.ops import Op, resolve
from augforest.policy.paths import OpT, PathSampler
from augforest.policy.text import describe_tree
from augforest.policy.uniforms import Uniforms

# While a policy is being unpickled, the user's ops that came with it.
ops_of_pickle: ContextVar[Mapping[str, Op] | None] = ContextVar("ops_of_pickle", default=None)


class TreePolicy(Policy, Generic[OpT]):
    """A checked tree that can be drawn from, printed and saved.

    Attributes:
        report: The evidence from `fit_tree`; `None` on a policy that was built or loaded.
        provenance: JSON values that say where the policy came from. They are saved with it.
    """

    domain: ClassVar[str]

    def __init__(self, root: Node, ops: Mapping[str, OpT]) -> None:
        if not isinstance(root, Node):
            raise TypeError(
                f"expected an augforest.Node, not {type(root).__name__}; "
                "to open a saved policy, call augforest.load"
            )
        super().__init__()
        known: Mapping[str, Any] = {**ops, **(ops_of_pickle.get() or {})}
        self._root = resolve(root, known)
        names = sorted({node.op for node in root.nodes()} & set(known))
        self._sampler = PathSampler([self._root], ops, [[known[name] for name in names]])
        self._uniforms = Uniforms(self._sampler.width)
        self._importances: dict[str, float] = {}
        self.report: Any = None
        self.provenance: dict[str, Any] = {}

    @property
    def root(self) -> Node:
        """The tree, with default magnitudes written out."""
        return self._root

    @property
    def ops(self) -> list[OpT]:
        """The ops that the tree uses."""
        return self._sampler.ops

    @property
    def settings(self) -> dict[str, Any]:
        """The transform's keyword arguments, as JSON values."""
        return {}

    @property
    def units(self) -> dict[str, str]:
        """The unit of the magnitude, for each op in the tree that has one."""
        return {op.name: op.scale.unit for op in self._sampler.ops if op.scale}

    def with_settings(self, **settings: Any) -> Self:
        """A copy of this policy with other keyword arguments, such as `mask_fill=255`."""
        context = copy_context()  # Its ops stay the same, whatever has been registered since.
        context.run(ops_of_pickle.set, {op.name: op for op in self.ops})
        policy = context.run(type(self), self.root, **self.settings | settings)
        policy.annotate(self._importances, self.provenance)
        policy.report = self.report
        return policy

    def importances(self) -> dict[str, float]:
        """How far each op lowered the search's validation loss, largest first."""
        return dict(self._importances)

    def annotate(self, importances: Mapping[str, float], provenance: Mapping[str, Any]) -> None:
        """Record what a search found out about this tree."""
        self._importances = dict(sorted(importances.items(), key=lambda item: -item[1]))
        self.provenance = dict(provenance)

    def file_fields(self) -> dict[str, Any]:
        from augforest.policy.file import NodeEntry

        fields = {"settings": self.settings, "units": self.units, "tree": NodeEntry.of(self.root)}
        return fields | {"importances": self.importances(), "provenance": self.provenance}

    def file_content(self) -> bytes:
        from augforest.policy import file

        return file.content_of(file.Document(domain=self.domain, **self.file_fields()))

    def titled_trees(self) -> list[tuple[str, Any]]:
        return [("", self)]

    def trace(self, sample: Any, group: Any = None) -> tuple[Any, list[str]]:
        if group is not None:
            raise ValueError("a tree has no groups; leave out groups=")
        with torch.random.fork_rng([]):  # so that the call below draws the same
            path = self._sampler.one(self._uniforms.one())
        sizes = (", ".join(f"{size:.2g}" for size in own[: op.magnitudes]) for op, own in path)
        steps = [f"{op.name} {size}".strip() for (op, _), size in zip(path, sizes, strict=True)]
        return self(sample), steps

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({settings})\n{describe_tree(self.root, self._importances)}"
