"""Image policies, as torchvision transforms."""

from typing import TYPE_CHECKING

from augforest.lazy import lazy_exports

if TYPE_CHECKING:
    from augforest_vision.custom import register_op as register_op
    from augforest_vision.groupers import ColourOrGrey as ColourOrGrey
    from augforest_vision.transforms.forest import ForestTransform as ForestTransform
    from augforest_vision.transforms.tree import TreeTransform as TreeTransform
else:
    # The core imports this package to recognise samples; other domains must not pay for that.
    __getattr__, __all__ = lazy_exports(
        __name__,
        ColourOrGrey=".groupers",
        ForestTransform=".transforms.forest",
        TreeTransform=".transforms.tree",
        register_op=".custom",
    )
