"""What trees and forests share."""

import os
from collections.abc import Callable
from typing import Any


class Policy:
    __call__: Callable[..., Any]

    def file_content(self) -> bytes:
        """What `save` writes."""
        raise NotImplementedError

    def titled_trees(self) -> list[tuple[str, Any]]:
        """Each of its trees, with a title for a picture."""
        raise NotImplementedError

    def trace(self, sample: Any, group: Any = None) -> tuple[Any, list[str]]:
        """One augmented sample, and the ops that it got, with their magnitudes."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy as JSON. If that fails, a file already at `path` stays as it was."""
        from augforest.policy import file  # DataLoader workers need not import pydantic.

        file.replace_file(path, self.file_content())
