"""Trains under Lightning with nestbuf's plugin. Kill it, run it again, and it goes on.

usage: train_lightning.py FOLDER [EPOCHS]
"""

import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from omegaconf import DictConfig, OmegaConf

from nestbuf.integrations.lightning import CheckpointIO, KeepRandomState


class Sum(lightning.LightningModule):
    def __init__(self, config: DictConfig) -> None:
        super().__init__()
        self.save_hyperparameters(config)
        self.net = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(config.width, 1))

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.net(batch), batch.sum(1, keepdim=True))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.hparams.rate)


def main(folder: str, epochs: str = "5") -> Sum:
    torch.manual_seed(0)
    config = OmegaConf.create({"inputs": 4, "width": "${inputs}", "rate": 0.05})
    data = torch.utils.data.DataLoader(torch.randn(64, config.inputs), 16, shuffle=True)

    trainer = lightning.Trainer(
        max_epochs=int(epochs),
        plugins=[CheckpointIO()],
        callbacks=[KeepRandomState(), ModelCheckpoint(folder, save_last=True)],
        logger=False,
    )
    trainer.fit(Sum(config), data, ckpt_path="last")

    model = Sum.load_from_checkpoint(f"{folder}/last.ckpt")
    print(model.hparams, model.net[1].weight)
    return model


if __name__ == "__main__":
    main(*sys.argv[1:])
