"""Lightning, with the policy applied to each batch once it is on the device.

python -m examples.lightning_batches path/to/cifar10 --policy cifar10
"""

import argparse
from pathlib import Path

import lightning
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

import augforest
from augforest_vision.models import small_cnn
from examples.image_data import read_part
from examples.small_protocol import Transformed, accuracy


class Classifier(lightning.LightningModule):
    def __init__(self, model, policy):
        super().__init__()
        self.model, self.policy = model, policy

    def on_after_batch_transfer(self, batch, dataloader_idx):
        images, labels = batch
        return self.policy(images) if self.trainer.training else images, labels

    def training_step(self, batch):
        images, labels = batch
        return F.cross_entropy(self.model(images), labels, label_smoothing=0.1)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=0.02)
        steps = self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def main():
    parser = argparse.ArgumentParser(description="Train with Lightning and a policy.")
    parser.add_argument("folder", type=Path, help="holds train and test, as .npz or as folders")
    parser.add_argument("--policy", default="cifar10", help="a file, or a shipped name")
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()
    train, test = (read_part(args.folder, part) for part in ("train", "test"))
    lightning.seed_everything(0)
    model = small_cnn(len(train[0][0].getbands()), 1 + max(label for _, label in train))
    trainer = lightning.Trainer(
        max_epochs=args.epochs, devices=1, logger=False, enable_checkpointing=False
    )
    loader = DataLoader(Transformed(train), batch_size=100, shuffle=True)
    trainer.fit(Classifier(model, augforest.load(args.policy)), loader)
    print(f"Test accuracy: {accuracy(model.cpu(), test):.1f}%")


if __name__ == "__main__":
    main()
