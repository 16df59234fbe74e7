"""How long training stalls for a checkpoint of GPT-2 with AdamW, against the stock Trainer.

usage: trainers.py [SAVES [STEPS_BETWEEN]]

A stall is the time from the end of a step that saves to the start of the next. It includes any wait
for the checkpoint before. Each run keeps one checkpoint, in a folder under the current one.
"""

from __future__ import annotations

import gc
import os
import sys
import tempfile
import time
from typing import Any

import torch
import transformers
from harness import Report, duration, medians

from nestbuf.integrations.transformers import Trainer


class Clock(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.stalls: list[float] = []
        self.steps: list[float] = []
        self.saving_since: float | None = None

    def on_step_begin(self, *args: Any, **others: Any) -> None:
        self.begun = time.perf_counter()
        if self.saving_since is not None:
            self.stalls.append(self.begun - self.saving_since)

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        now = time.perf_counter()
        self.steps.append(now - self.begun)
        self.saving_since = now if control.should_save else None
        if control.should_training_stop:
            control.should_save = False  # No step would follow this checkpoint.


def timed(cls: Any, saves: int, between: int) -> Clock:
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    data = [{"input_ids": row, "labels": row} for row in torch.randint(50000, (64, 64))]
    clock = Clock()
    with tempfile.TemporaryDirectory(dir=".") as folder:
        arguments = transformers.TrainingArguments(
            folder,
            max_steps=saves * between + 1,
            save_steps=between,
            save_total_limit=1,
            per_device_train_batch_size=1,
            disable_tqdm=True,
            report_to="none",
        )
        trainer = cls(model, arguments, train_dataset=data, callbacks=[clock])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    gc.collect()
    os.sync()
    return clock


def main(saves: int = 5, between: int = 10) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    report = Report("torch", "transformers")
    trainers = {"nestbuf": Trainer, "Trainer": transformers.Trainer}
    clocks = {name: timed(cls, saves, between) for name, cls in trainers.items()}
    stalls = medians({name: clock.stalls for name, clock in clocks.items()})
    report.speedup("Trainer's stall for a checkpoint of GPT-2", stalls, 3)
    for name, clock in clocks.items():
        detail = f"stalls of {', '.join(map(duration, clock.stalls))}"
        # This shows what writing in the background costs where training has no core to spare.
        total = sum(clock.steps[1:]) + sum(clock.stalls)
        report.line(f"steps and stalls under {name}", duration(total), "", detail)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
