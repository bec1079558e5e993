"""A fitted augmenter, as a PyG transform or behind a model's encoder."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn
from torch_geometric.transforms import BaseTransform

from augforest.devices import to_device
from augforest.policy import network_file
from augforest_graph.gabo.augmenter import Augmenter, Shape
from augforest_graph.gabo.hooks import EmbeddingHook, find_encoder, with_changed_features
from augforest_graph.gabo.saved_encoder import SavedEncoder

if TYPE_CHECKING:
    from augforest_graph.gabo.report import GaboReport

KIND = "gabo"
# The attribute in which a model keeps its hook.
_HOOK = "_augforest_hook"

ModelT = TypeVar("ModelT", bound=nn.Module)


class GaboTransform(BaseTransform):
    """What `fit_gabo` returns. If it was fitted with an `encoder`, use `attach` and do not call it.

    Otherwise it takes a `Data` or a `Batch` on any device, and returns one with a new `x`.

    Attributes:
        model: The classifier that was trained with it. It is not saved.
        report: The evidence from `fit_gabo`. It is not saved either.
        provenance: JSON values that say where it came from. They are saved with it.
    """

    def __init__(self, augmenter: Augmenter, encoder: SavedEncoder | None = None) -> None:
        self.augmenter = augmenter.requires_grad_(False)
        self._encoder = encoder
        self.model: nn.Module | None = None
        self.report: GaboReport | None = None
        self.provenance: dict[str, Any] = {}
        self._frozen = _Frozen(self.augmenter)

    @property
    def encoder(self) -> str | None:
        """The name of the layer whose output it augments; or `None`, for `x`."""
        return self._encoder.name if self._encoder else None

    def __call__(self, data: Any) -> Any:
        return self.forward(data)  # It makes the shallow copy that the base class would.

    def forward(self, data: Any) -> Any:
        if self._encoder:
            raise TypeError(
                f"this augmenter works on the output of the layer {self.encoder!r}, and not on x; "
                "put it there with policy.attach(model)"
            )
        return with_changed_features(data, self._frozen)

    def attach(self, model: ModelT, encoder: str | None = None, *, freeze: bool = True) -> ModelT:
        """Make `model` augment its embeddings in training mode, and return it.

        Its encoder gets the saved weights in place of its own, so pass a fresh model.

        Args:
            encoder: The encoder's name in this model, if it is not the one in the fit.
            freeze: Whether the encoder keeps those weights. If it trains on, the embeddings drift
                from the space that the augmenter knows.
        """
        if hasattr(model, _HOOK):
            raise ValueError("the model has an augmenter already; call policy.detach(model) first")
        name = self.encoder if encoder is None else encoder
        if name is not None:
            if self._encoder is None:
                raise ValueError("this augmenter works on x, and on no layer; leave out encoder=")
            layer = find_encoder(model, name)
            self._encoder.install(layer, name)
            if freeze:
                layer.requires_grad_(False)
        setattr(model, _HOOK, EmbeddingHook(model, name, self._frozen))
        return model

    @staticmethod
    def detach(model: ModelT) -> ModelT:
        """Take the augmenter out of `model`, whose encoder stays as it is."""
        if hasattr(model, _HOOK):
            getattr(model, _HOOK).remove()
            delattr(model, _HOOK)
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file. If that fails, a file already at `path` stays as it was."""
        parts: dict[str, Mapping[str, Tensor]] = {"augmenter": self.augmenter.state_dict()}
        if self._encoder:
            parts |= {"encoder": self._encoder.weights, "probe": self._encoder.probe}
        document = network_file.Document(
            kind=KIND, domain="graph", settings=self._settings(), provenance=self.provenance
        )
        network_file.write(document, network_file.joined(parts), path)

    def __getstate__(self) -> dict[str, Any]:
        # A copy goes to each DataLoader worker, which needs no model, and cannot take a GPU's.
        return {**vars(self), "model": None}

    def __repr__(self) -> str:
        return f"GaboTransform({', '.join(f'{k}={v!r}' for k, v in self._settings().items())})"

    def _settings(self) -> dict[str, Any]:
        return {**self.augmenter.shape.model_dump(), "encoder": self.encoder}


class _Frozen:
    """The augmenter, in float32, on whichever device the embeddings come."""

    def __init__(self, augmenter: Augmenter) -> None:
        self._augmenter = augmenter
        self._on_device: dict[torch.device, dict[str, Tensor]] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A pickle may be opened where there is no such device.
        return {**vars(self), "_on_device": {}}

    def __call__(self, embeddings: Tensor, graphs: Any) -> Tensor:
        augmenter, device = self._augmenter, embeddings.device
        if embeddings.shape[1] != augmenter.shape.width:
            raise ValueError(
                f"the augmenter was fitted on {augmenter.shape.width} features a node, not "
                f"{embeddings.shape[1]}; give it the features of its fit, or fit another"
            )
        inputs = embeddings.float(), graphs
        # In half precision, a sum over many neighbours would stall.
        with torch.autocast(device.type, enabled=False):
            if device == augmenter.centre.device:
                result, _ = augmenter(*inputs)
            else:
                result, _ = torch.func.functional_call(augmenter, self._weights_on(device), inputs)
        return result.to(embeddings.dtype)

    def _weights_on(self, device: torch.device) -> dict[str, Tensor]:
        if device not in self._on_device:
            with torch.inference_mode(False):  # Later calls may need gradients.
                weights = self._augmenter.state_dict().items()
                self._on_device[device] = {k: to_device(v, device) for k, v in weights}
        return self._on_device[device]


def restore(settings: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> GaboTransform:
    """From what `save` wrote."""
    name = settings.get("encoder")
    shape = network_file.checked(Shape, {k: v for k, v in settings.items() if k != "encoder"})
    weights, encoder, probe = (
        network_file.part(tensors, prefix) for prefix in ("augmenter", "encoder", "probe")
    )
    with torch.device("meta"):  # No memory is taken before the tensors are known to fit.
        augmenter = Augmenter(shape)
    try:
        augmenter.load_state_dict({k: v.float() for k, v in weights.items()}, assign=True)
    except RuntimeError:
        raise ValueError("the tensors do not fit the settings; restore the file") from None
    if not all(tensor.isfinite().all() for tensor in augmenter.state_dict().values()):
        raise ValueError("some weights are not finite; restore the file")
    if not isinstance(name, str | None) or set(probe) not in (set(), {"input", "output"}):
        raise ValueError("the record of the encoder is damaged; restore the file")
    return GaboTransform(augmenter, None if name is None else SavedEncoder(name, encoder, probe))


NETWORKS = {KIND: restore}
