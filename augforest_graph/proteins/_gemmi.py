"""gemmi, or the way to install it."""

try:
    import gemmi
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("protein graphs need gemmi: pip install gemmi") from error

__all__ = ["gemmi"]
