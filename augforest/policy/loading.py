"""From a policy file to its domain's transform."""

import os
from typing import Any

from augforest.domains import domain_named
from augforest.policy import file
from augforest.policy.ops import nearest_name


def load(path_or_name: str | os.PathLike[str]) -> Any:
    """Open a saved policy as the transform that wrote it. No code is run from the file.

    Raises:
        ValueError: If the file is faulty. The message names the file and the node.
    """
    try:
        return _build(file.read(path_or_name))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path_or_name)}: {error}") from None


def _build(document: file.Document) -> Any:
    domain = domain_named(document.domain)
    root = document.tree.to_node()
    known = domain.transform(root).settings
    for name in document.settings:
        if name not in known:
            hint = f"Did you mean {nearest_name(name, known)!r}?" if known else "Remove it"
            raise ValueError(f"settings.{name}: unknown setting. {hint}")
    policy = domain.transform(root, **document.settings)
    for op, unit in policy.units.items():
        if document.units.get(op, unit) != unit:
            raise ValueError(
                f"units.{op}: the file says {document.units[op]!r}, but the op takes {unit!r}; "
                "convert its magnitudes and correct the unit"
            )
    policy.annotate(document.importances, document.provenance)
    return policy
