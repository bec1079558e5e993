"""Taking each kind of image to the back end that is fastest for it, and back."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from augforest.policy.ops import Op, UnsuitableOpError
from augforest.policy.paths import PathSampler
from augforest.policy.uniforms import Uniforms
from augforest_vision import checks, layout
from augforest_vision.canvas import Affine
from augforest_vision.geometry import Path, Warps, stages_of
from augforest_vision.moves import Move, as_move, move_picture, move_planes
from augforest_vision.opencv_canvas import OpenCVCanvas, Pixels
from augforest_vision.ops import GEOMETRIC_FAMILIES, OPS, RGB_FAMILY
from augforest_vision.pairing import PreviousImage
from augforest_vision.style import Style

# A CPU batch is transposed in pieces that stay in the cache.
_PIECE_BYTES = 2**17


class Runner:
    """A plain class, because attributes of an `nn.Module` are slow to read.

    Each method draws its own paths, unless it is given `drawn`: one sample's uniforms, or a row of
    them for each image of a batch.
    """

    def __init__(self, sampler: PathSampler[Op], uniforms: Uniforms, style: Style) -> None:
        self._sampler = sampler
        self._uniforms = uniforms
        self.style = style
        self._need_rgb = [op.name for op in sampler.ops if op.family == RGB_FAMILY]
        self._check_on_device = checks.DeviceValueCheck()
        self._previous = PreviousImage() if OPS["sample_pairing"] in sampler.ops else None

    def draw(self) -> list[float]:
        return self._uniforms.one()

    def stages(self, uniforms: list[float], height: int, width: int) -> list[Affine]:
        return stages_of(self._sampler.one(uniforms), height, width)

    def picture(self, picture: Image.Image, drawn: Any = None) -> Image.Image:
        mode, size = picture.mode, picture.size
        checks.check_picture(mode, size)
        if len(mode) > 3:
            return Image.fromarray(self.array(np.asarray(picture), drawn))
        width, height = size
        uniforms = drawn or self._uniforms.one()
        path = self._sampler.one(uniforms)
        if not self._previous:
            if not path:
                return picture
            if move := _as_one_move(path, height, width, self.style):
                return move_picture(picture, move, self.style.colours[mode == "RGB", 255.0])
        shape = (height, width, 3) if mode == "RGB" else (height, width)
        pixels = self._follow(path, np.ndarray(shape, np.uint8, picture.tobytes()), uniforms)
        augmented = Image.new(mode, size, None)
        augmented.frombytes(pixels.data)
        return augmented

    def array(self, array: NDArray[Any], drawn: Any = None) -> NDArray[Any]:
        shape = array.shape
        checks.check_array(shape, array.dtype)
        pixels = array
        if shape[2:] not in ((3,), (), (1,)) or (array.itemsize == 2 and array.dtype.kind == "u"):
            native = np.atleast_3d(array).astype(array.dtype.newbyteorder("="))
            planes = self.tensor(torch.from_numpy(native).movedim(2, 0), drawn)
            return planes.movedim(0, 2).numpy().astype(array.dtype, "C").reshape(shape)
        if array.itemsize > 1:
            pixels = array.astype(np.float32, copy=False)
            checks.check_values(pixels)
        uniforms = drawn or self._uniforms.one()
        path = self._sampler.one(uniforms)
        if shape[2:] == (1,):
            pixels = self._follow(path, pixels[..., 0], uniforms)[..., None]
        else:
            pixels = self._follow(path, pixels, uniforms)
        return pixels if array.itemsize == 1 else pixels.astype(array.dtype, copy=False)

    def tensor(self, tensor: Tensor, drawn: Any = None) -> Tensor:
        shape, dtype = tensor.shape, tensor.dtype
        checks.check_tensor(shape, dtype)
        if dtype is not torch.uint8 and dtype is not torch.float32:
            if dtype is not torch.uint16:
                return self.tensor(tensor.float(), drawn).to(dtype)
            values = self.tensor(tensor.float() / checks.DEEP_WHITE, drawn) * checks.DEEP_WHITE
            return values.round_().clamp_(0, checks.DEEP_WHITE).to(dtype)
        if not shape[0]:
            return tensor
        if not tensor.is_cpu or tensor.requires_grad or shape[-3] not in (1, 3):
            if len(shape) == 4:
                return self.on_torch(tensor, drawn)
            return self.on_torch(tensor[None], drawn and [drawn])[0]
        if len(shape) == 4:
            return self._each_on_opencv(tensor, drawn)
        planes = tensor.numpy()
        checks.check_values(planes)
        uniforms = drawn or self._uniforms.one()
        path = self._sampler.one(uniforms)
        channels_last = shape[0] == 3 and planes.strides[0] == planes.itemsize
        if not self._previous:
            if not path:
                return tensor
            if not channels_last and (move := _as_one_move(path, shape[1], shape[2], self.style)):
                fill = self.style.colours[shape[0] == 3, 255.0 if dtype is torch.uint8 else 1.0]
                return torch.from_numpy(move_planes(planes, move, fill))
        pixels = self._follow(path, layout.from_planes(planes), uniforms)
        if channels_last:
            return torch.from_numpy(pixels.transpose(2, 0, 1))
        return torch.from_numpy(layout.to_planes(pixels))

    def on_torch(self, images: Tensor, drawn: Any = None) -> Tensor:
        # kornia is slow to import, and CPU pipelines never need it.
        from augforest_vision.torch_canvas import augment_batch

        if self._need_rgb and images.shape[1] not in (1, 3):
            raise UnsuitableOpError(
                f"{', '.join(self._need_rgb)} needs RGB, but the image has {images.shape[1]} "
                "channels; drop any alpha channel, or fit a policy on these images"
            )
        self._check_on_device(images)
        uniforms = np.array(drawn) if drawn else self._uniforms.many(len(images))
        levels = self._sampler.many(uniforms)
        with torch.autocast("cpu" if images.is_meta else images.device.type, enabled=False):
            return augment_batch(images, levels, self.style, self._partners(images, uniforms))

    def _each_on_opencv(self, images: Tensor, drawn: Any) -> Tensor:
        """On the CPU, a loop over OpenCV is faster than batched torch kernels."""
        if not images.is_contiguous(memory_format=torch.channels_last):
            images = images.contiguous()
        uniforms = np.array(drawn) if drawn else self._uniforms.many(len(images))
        paths = list(map(self._sampler.one, uniforms.tolist()))
        partners = self._partners(images, uniforms)
        sources = images.numpy()
        targets = np.empty_like(sources)
        count = max(1, _PIECE_BYTES // sources[0].nbytes)
        for start in range(0, len(sources), count):
            piece = sources[start : start + count]
            checks.check_values(piece)
            results = []
            for row, pixels in enumerate(layout.batch_from_planes(piece), start):
                partner = None if partners is None else layout.from_planes(partners[row].numpy())
                results.append(self._paint(paths[row], pixels, partner))
            stacked = results[0][None] if count == 1 else np.array(results)
            layout.write_batch(stacked, targets[start : start + count])
        return torch.from_numpy(targets)

    def _follow(self, path: Path, pixels: Pixels, uniforms: list[float]) -> Pixels:
        """Augment an image that came alone."""
        if not self._previous:
            return self._paint(path, pixels, None)
        planes = torch.from_numpy(np.atleast_3d(pixels).copy().transpose(2, 0, 1))
        partner = self._previous.swap(planes, uniforms[0])
        return self._paint(path, pixels, layout.from_planes(partner.numpy()))

    def _paint(self, path: Path, pixels: Pixels, partner: Pixels | None) -> Pixels:
        if not path:
            return pixels
        canvas = OpenCVCanvas(pixels, self.style, partner)
        for op, arguments in path:
            op.function(canvas, *arguments)
        return canvas.result()

    def _partners(self, images: Tensor, uniforms: NDArray[np.float64]) -> Tensor | None:
        if not self._previous:
            return None
        if len(images) > 1:
            return images.roll(1, dims=0)
        return self._previous.swap(images[0], uniforms[0, 0])[None]


def _as_one_move(path: Path, height: int, width: int, style: Style) -> Move | None:
    for op, _ in path:
        # Only OpenCV can mirror at the border, and flips uncover none.
        if op.family not in GEOMETRIC_FAMILIES or (style.mirrored and op.family != "flip"):
            return None
    return as_move(Warps(path, height, width).affine, height, width, style.mirrored)
