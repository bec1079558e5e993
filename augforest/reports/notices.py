"""What every report tells its reader before any score."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True, repr=False)
class Notices:
    """Anything that limits what the scores mean.

    Attributes:
        duplicates: How many held-out samples were not scored, because they are in `train` too.
        left_out: The error of each op or fixed policy that could not run, by its name.
        not_learned: Why the model is thought to have learned nothing; or `None`.
    """

    duplicates: int = 0
    left_out: Mapping[str, str] = field(default_factory=dict)
    not_learned: str | None = None

    def notices(self) -> list[str]:
        lines = [f"The model did not learn: {self.not_learned}."] * bool(self.not_learned)
        if self.duplicates:
            lines.append(
                f"Held-out samples left out of the score as duplicates of training samples: "
                f"{self.duplicates:,}."
            )
        return lines + [f"Left out {name}: {error}" for name, error in self.left_out.items()]

    def warn_if_not_learned(self) -> None:
        """For the user who saves the result without reading its report."""
        if self.not_learned:
            warnings.warn(self.notices()[0], stacklevel=3)
