"""Learn a data augmentation policy once, and use it as an ordinary transform."""

from typing import TYPE_CHECKING

from augforest._lazy import lazy_attributes
from augforest.policy.node import Node, sequence

if TYPE_CHECKING:
    from augforest.policy.loading import load
    from augforest.search.fit import fit_tree
else:
    __getattr__ = lazy_attributes(__name__, {"fit_tree": "search.fit", "load": "policy.loading"})

__all__ = ["Node", "fit_tree", "load", "sequence"]
