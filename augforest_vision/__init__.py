"""Image policies, as torchvision transforms."""

from typing import TYPE_CHECKING

from augforest._lazy import lazy_attributes

if TYPE_CHECKING:
    from augforest_vision.custom import register_op
    from augforest_vision.groupers import ColourOrGrey
    from augforest_vision.transforms.forest import ForestTransform
    from augforest_vision.transforms.tree import TreeTransform
else:
    # The core imports this package to recognise samples; other domains must not pay for that.
    __getattr__ = lazy_attributes(
        __name__,
        {
            "ForestTransform": ".transforms.forest",
            "ColourOrGrey": ".groupers",
            "TreeTransform": ".transforms.tree",
            "register_op": ".custom",
        },
    )

__all__ = ["ColourOrGrey", "ForestTransform", "TreeTransform", "register_op"]
