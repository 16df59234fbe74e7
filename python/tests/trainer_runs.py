"""Tiny training runs with dropout and shuffling, under Hugging Face's Trainer and Lightning."""

import lightning
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint

from nestbuf.integrations.lightning import CheckpointIO, KeepRandomState
from nestbuf.integrations.transformers import Trainer

TOKENS = torch.randint(50, (24, 8), generator=torch.Generator().manual_seed(0))
EXAMPLES = [{"input_ids": row, "labels": row} for row in TOKENS]


def gpt(width=8):
    transformers.set_seed(0)
    sizes = {"vocab_size": 50, "n_positions": 8, "n_embd": width, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    return transformers.GPT2LMHeadModel(config)


def hugging_face(folder, cls=Trainer, model=None, given=None, **changes):
    """An epoch has 6 steps in one process, so checkpoints fall both inside and between epochs."""
    options = {
        "max_steps": 8,
        "save_steps": 2,
        "per_device_train_batch_size": 4,
        "learning_rate": 0.01,
        "use_cpu": True,
        "disable_tqdm": True,
        "report_to": "none",
    }
    arguments = transformers.TrainingArguments(str(folder), **options | changes)
    data = {"train_dataset": EXAMPLES, "eval_dataset": EXAMPLES[:4]}
    trainer = cls(model or gpt(), arguments, **data, **given or {})
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


class Net(lightning.LightningModule):
    def __init__(self, config=None, width=8):
        super().__init__()
        self.save_hyperparameters()
        torch.manual_seed(0)
        nn = torch.nn
        self.layers = nn.Sequential(
            nn.Linear(8, width), nn.BatchNorm1d(width), nn.Dropout(), nn.Linear(width, 1)
        )

    def training_step(self, batch):
        return (self.layers(batch / 50) - 1).square().mean()

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 0.01)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 2)]

    def train_dataloader(self):
        return torch.utils.data.DataLoader(TOKENS, 4, shuffle=True)


def lightning_trainer(folder, epochs=4, every=None, callbacks=(), **changes):
    saver = ModelCheckpoint(folder, save_last=True, save_top_k=-1, every_n_train_steps=every)
    options = {"plugins": [CheckpointIO()], "accelerator": "cpu", "logger": False}
    return lightning.Trainer(
        max_epochs=epochs,
        callbacks=[KeepRandomState(), saver, *callbacks],
        enable_progress_bar=False,
        enable_model_summary=False,
        **options | changes,
    )
