"""A plain PyTorch training loop, as a user would write it."""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

EPOCHS = 40
BATCH_SIZE = 100


class Transformed(Dataset):
    """(image, label) pairs, with each image augmented and then made a float tensor."""

    def __init__(self, pairs, augment=None):
        self.pairs = pairs
        self.augment = augment

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, index):
        image, label = self.pairs[index]
        if self.augment is not None:
            image = self.augment(image)
        return v2.functional.to_image(image).as_subclass(torch.Tensor) / 255, label


def train(make_model, pairs, augment, seed, epochs=EPOCHS, batch_size=BATCH_SIZE):
    torch.manual_seed(seed)
    model = make_model()
    order = torch.Generator().manual_seed(seed)  # the same batches for every policy
    loader = DataLoader(Transformed(pairs, augment), batch_size, shuffle=True, generator=order)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, epochs * len(loader))
    for _ in range(epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels, label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    return model


@torch.no_grad()
def accuracy(model, pairs):
    """In percent."""
    model.eval()
    loader = DataLoader(Transformed(pairs), BATCH_SIZE)
    right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in loader)
    return 100 * right / len(pairs)
