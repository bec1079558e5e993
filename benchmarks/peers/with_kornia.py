"""kornia's functional ops on a float batch, with a path for each image drawn on the host."""

import math

import kornia as K
import numpy as np
import torch

from benchmarks.peers import walk

rng = np.random.default_rng(0)


def _on(images, values):
    return torch.as_tensor(values, dtype=torch.float32).to(images.device, non_blocking=True)


def _warp(images, style, a=1.0, b=0.0, x=0.0, c=0.0, d=1.0, y=0.0):
    entries = [np.broadcast_to(entry, len(images)) for entry in (a, b, x, c, d, y)]
    matrices = _on(images, np.stack(entries, 1).reshape(-1, 2, 3))
    return K.geometry.warp_affine(images, matrices, images.shape[2:], *style, align_corners=False)


def _shift(images, style, right, down):
    side = images.shape[-1]
    return _warp(images, style, x=np.rint(right * side), y=np.rint(down * side))


def _quarter_turns(images, draw):
    turns = rng.integers(1, 4, len(images))
    images = images.clone()
    for count in (1, 2, 3):
        _apply_to(images, np.flatnonzero(turns == count), lambda x, k=count: x.rot90(k, (2, 3)))
    return images


def _zoom(images, style, draw):
    side = images.shape[-1]
    area = 1 - draw()
    stretch = np.minimum(4 / 3, 1 / area) ** rng.uniform(-1, 1, len(images))
    width, height = np.sqrt(area * stretch), np.sqrt(area / stretch)
    left, top = (rng.random(len(images)) * (1 - share) * side for share in (width, height))
    return _warp(images, style, a=1 / width, x=-left / width, d=1 / height, y=-top / height)


def _posterize(images, draw):
    # With a tensor of bit counts kornia loops over the images, so each count gets one call.
    bits = np.rint(draw()).astype(int)
    images = images.clone()
    for count in np.unique(bits).tolist():
        _apply_to(
            images, np.flatnonzero(bits == count), lambda x, n=count: K.enhance.posterize(x, n)
        )
    return images


def _blur(images, draw):
    sigma = np.maximum(draw(), 1e-3)
    size = walk.kernel_size(sigma.max())
    return K.filters.gaussian_blur2d(images, size, _on(images, np.stack([sigma, sigma], 1)))


def _cutout(images, draw):
    side = images.shape[-1]
    size = np.rint(draw() * side)
    left, top = (np.floor(rng.random(len(images)) * (side - size + 1)) for _ in "xy")
    boxes = K.geometry.bbox_generator(*(_on(images, v) for v in (left, top, size, size)))
    return images * (1 - K.geometry.bbox_to_mask(boxes, size=(side, side)))[:, None]


def _distort(images, draw):
    strength = draw()
    for op, share in (("brightness", 0.8), ("contrast", 0.8), ("color", 0.8), ("hue", 0.2)):
        sizes = share * strength * rng.uniform(-1, 1, len(images))
        images = FUNCTIONS[op](images, lambda sizes=sizes: sizes)
    return images


def _by_factor(function):
    return lambda images, draw: function(images, _on(images, 1 + draw()))


def _warps(style):
    """`style` is kornia's interpolation and padding mode."""
    return {
        "translate": lambda images, draw: _shift(images, style, draw(), draw()),
        "translate_x": lambda images, draw: _shift(images, style, draw(), 0),
        "translate_y": lambda images, draw: _shift(images, style, 0, draw()),
        "random_resized_crop": lambda images, draw: _zoom(images, style, draw),
        "rotate": lambda images, draw: K.geometry.rotate(images, _on(images, draw()), None, *style),
        "shear_x": lambda images, draw: _warp(images, style, b=-draw()),
        "shear_y": lambda images, draw: _warp(images, style, c=-draw()),
    }


FUNCTIONS = {
    "horizontal_flip": lambda images, draw: K.geometry.hflip(images),
    "vertical_flip": lambda images, draw: K.geometry.vflip(images),
    "rotate90": _quarter_turns,
    "brightness": _by_factor(K.enhance.adjust_brightness_accumulative),
    "contrast": _by_factor(K.enhance.adjust_contrast_with_mean_subtraction),
    "color": _by_factor(K.enhance.adjust_saturation_with_gray_subtraction),
    "sharpness": _by_factor(K.enhance.sharpness),
    "hue": lambda images, draw: K.enhance.adjust_hue(images, _on(images, draw() * math.tau)),
    "color_distortion": _distort,
    "grayscale": lambda images, draw: K.color.rgb_to_grayscale(images).expand_as(images),
    "autocontrast": lambda images, draw: K.enhance.normalize_min_max(images),
    "equalize": lambda images, draw: K.enhance.equalize(images.clamp(0, 1)),
    "invert": lambda images, draw: 1 - images,
    "solarize": lambda images, draw: K.enhance.solarize(images, _on(images, draw())),
    "posterize": _posterize,
    "gaussian_blur": _blur,
    "gaussian_noise": lambda images, draw: (
        images + torch.randn_like(images) * _on(images, draw()).view(-1, 1, 1, 1)
    ).clamp(0, 1),
    "cutout": _cutout,
    "sobel": lambda images, draw: images.lerp(
        2 * K.filters.sobel(images), _on(images, draw()).view(-1, 1, 1, 1)
    ).clamp(0, 1),
}


def _apply_to(images, rows, function):
    if len(rows):
        index = torch.from_numpy(rows).to(images.device, non_blocking=True)
        images.index_copy_(0, index, function(images.index_select(0, index)))


def on_batches(policy):
    """Images that meet the same op at one depth share a call, whichever branch they are on."""
    root, mirrored = policy.root, policy.settings["padding_mode"] == "symmetric"
    style = policy.settings["interpolation"], "reflection" if mirrored else "zeros"
    functions = FUNCTIONS | _warps(style)

    def run(images):
        if images.dtype is torch.uint8:
            return (in_place(images / 255) * 255).round_().byte()
        return in_place(images.clone())

    def in_place(images):
        everyone = np.arange(len(images))
        applied, arrived = [(root, everyone[rng.random(len(images)) < root.p])], [(root, everyone)]
        while arrived:
            _apply_level(images, applied, functions)
            applied = arrived = [entry for node, rows in arrived for entry in _branch(node, rows)]
        return images

    return run


def _branch(node, rows):
    first = rng.random(len(rows)) < (node.children[0].p if node.children else 0)
    return zip(node.children, (rows[first], rows[~first]), strict=False)


def _apply_level(images, applied, functions):
    calls = {}
    for node, rows in applied:
        options = node.choices or [node]
        picks = rng.integers(len(options), size=len(rows))
        for number, option in enumerate(options):
            if option.op != "identity":
                key = option.op, tuple(walk.ranges(option))
                calls.setdefault(key, []).append(rows[picks == number])
    for (op, spans), parts in calls.items():
        rows = np.concatenate(parts)

        def draw(spans=spans, count=len(rows)):  # noqa: B008
            return rng.uniform(*np.array(spans)[rng.integers(len(spans), size=count)].T)

        _apply_to(images, rows, lambda chosen, op=op, draw=draw: functions[op](chosen, draw))
