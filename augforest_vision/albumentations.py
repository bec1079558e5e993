"""Import this module before `A.load` reads a policy."""

from augforest_vision.interop.albumentations import Policy

__all__ = ["Policy"]
