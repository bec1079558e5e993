"""The rows for batches on a GPU."""

import torch
import torch.nn.functional as F
from torchvision.models import resnet50

from benchmarks.peers import with_kornia
from benchmarks.speed.meter import peak_bytes
from benchmarks.speed.pictures import batch_of, photographs
from benchmarks.speed.timing import mean, ratio_row, seconds_per_call
from benchmarks.trees import image_policies

BATCHES = {32: 1024, 224: 256}
CALLS = 3


def training_step(device):
    """ResNet-50 at its quickest: channels last, in mixed precision."""
    model = resnet50().to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)

    def step(images):
        with torch.autocast(device, enabled=device == "cuda"):
            logits = model(images.float().contiguous(memory_format=torch.channels_last))
            loss = F.cross_entropy(logits, logits.new_zeros(len(images), dtype=torch.long))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def rows(options):
    device = options.device
    finish, step = torch.get_device_module(device).synchronize, training_step(device)
    for side, count in BATCHES.items():
        levels = batch_of(photographs(count, side, options.photos)).to(device)
        seconds = seconds_per_call({"step": (step, [levels / 255] * CALLS)}, options.rounds, finish)
        for name, batch in (("uint8", levels), ("float", levels / 255)):
            results, peaks = {}, []
            for tree, policy in image_policies(side, options.seeds).items():
                # One copy reads and writes the batch at the memory's bandwidth.
                functions = policy, with_kornia.on_batches(policy), torch.clone
                contestants = {n: (f, [batch] * CALLS) for n, f in enumerate(functions)}
                results[tree] = [*seconds_per_call(contestants, options.rounds, finish).values()]
                peaks.append(_peak_bytes(policy, batch) / (4 * batch.numel()))
            slowest = max(ours for ours, _, _ in results.values())
            more = {
                "Limit": mean(ours / copy for ours, _, copy in results.values()),
                "Worst % of a step": 100 * slowest / seconds["step"],
                "Worst memory": max(peaks),
            }
            yield ratio_row(f"{count:,} x {side} px {name}", 5, results, **more)


def _peak_bytes(policy, batch):
    if not batch.is_cuda:
        return peak_bytes(policy, batch)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    policy(batch)
    return torch.cuda.max_memory_allocated() - before
