"""The image ops. Each is one decorated function; `definition.py` says what it takes and returns."""

# A search tries the ops in the order in which they are defined.
from augforest_vision.ops import geometric, color, filters, mixing  # noqa: F401, I001
from augforest_vision.ops.definition import BUILT_IN, OPS

__all__ = ["BUILT_IN", "OPS"]
