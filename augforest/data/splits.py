"""Held-out samples that the model has not trained on."""

from collections import Counter
from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from augforest.data.samples import Samples

_FEW_INPUTS, _COPIES_OF_EACH = 12, 4


def hold_out_samples(
    samples: Samples, strata: Tensor, share: float, generator: torch.Generator
) -> Tensor:
    """A mask of about `share` of each group and stratum. Copies of an input stay together."""
    if _has_few_inputs(samples):
        return hold_out(strata, share, generator, samples.groups)
    firsts: dict[bytes, int] = {}
    originals = [firsts.setdefault(digest, row) for row, digest in enumerate(samples.digests)]
    rows, held = torch.tensor(list(firsts.values())), torch.zeros(len(samples), dtype=torch.bool)
    held[rows] = hold_out(strata[rows], share, generator, samples.at(rows).groups)
    return held[originals]


def hold_out(
    strata: Tensor,
    share: float,
    generator: torch.Generator,
    groups: Sequence[Hashable] | None = None,
) -> Tensor:
    """A mask of `share` of each group, spread over its strata. Every stratum keeps a sample."""
    names, held = strata.tolist(), list[int]()
    spare = {stratum: size - 1 for stratum, size in Counter(names).items()}
    cells: dict[Hashable, dict[int, list[int]]] = {}
    for row in torch.randperm(len(names), generator=generator).tolist():
        cells.setdefault(groups[row] if groups else None, {}).setdefault(names[row], []).append(row)
    owed = 0.0
    for members in cells.values():
        counts = {s: min(int(share * len(rows)), spare[s]) for s, rows in members.items()}
        owed += share * sum(map(len, members.values())) - sum(counts.values())
        # The places that rounding down left open go to strata with no held-out sample first.
        needs = {
            s: (counts[s] == 0, share * len(rows) - counts[s])
            for s, rows in members.items()
            if counts[s] < spare[s]
        }
        extra = max(round(owed), not held and not any(counts.values()))
        for stratum in sorted(needs, key=needs.__getitem__, reverse=True)[:extra]:
            counts[stratum] += 1
            owed -= 1
        for stratum, count in counts.items():
            held += members[stratum][:count]
            spare[stratum] -= count
    mask = torch.zeros(len(names), dtype=torch.bool)
    mask[held] = True
    return mask


def without_training_samples(held_out: Samples, train: Samples, name: str) -> Samples:
    """Leaves out the duplicates that real data has, and refuses a set that was not split off."""
    if _has_few_inputs(train):
        return held_out
    copies = Counter(train.digests)
    unseen = torch.tensor([digest not in copies for digest in held_out.digests])
    seen = len(held_out) - int(unseen.sum())
    # Where inputs often repeat, as small graphs do, as many repeat across an honest split.
    usual = sum(count for count in copies.values() if count > 1) / len(train)
    if not unseen.any() or seen / len(held_out) > (1 + usual) / 2:
        cure = "leave val out to hold out a part of train" if name == "val" else "split it first"
        raise ValueError(
            f"{seen:,} of the {len(held_out):,} samples of {name} are also in train, so their "
            f"score would measure memory; pass separate data, or {cure}"
        )
    return held_out.at(unseen)


def _has_few_inputs(samples: Samples) -> bool:
    """Whether a handful of inputs recur throughout, so that any new sample would be one of them."""
    copies = Counter(samples.digests)
    return len(copies) <= _FEW_INPUTS and len(samples) >= _COPIES_OF_EACH * len(copies)
