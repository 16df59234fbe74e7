"""Trains a small GPT-2 under nestbuf's Trainer. Kill it, run it again, and it goes on.

usage: train_transformers.py FOLDER
"""

import glob
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, TrainingArguments, set_seed

from nestbuf.integrations.transformers import Trainer  # The one line that differs.


def main(folder: str) -> None:
    set_seed(0)
    sizes = {"vocab_size": 64, "n_positions": 16, "n_embd": 32, "n_layer": 1, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    counts = [torch.arange(start, start + 16) % 64 for start in range(64)]
    data = [{"input_ids": tokens, "labels": tokens} for tokens in counts]

    arguments = TrainingArguments(
        folder, max_steps=30, learning_rate=0.01, save_steps=10, save_total_limit=2
    )
    trainer = Trainer(model, arguments, train_dataset=data)
    trainer.train(resume_from_checkpoint=bool(glob.glob("checkpoint-*", root_dir=folder)))

    saved = GPT2LMHeadModel.from_pretrained(f"{folder}/checkpoint-30")
    print("after 5 6 7 comes", saved(torch.tensor([[5, 6, 7]])).logits[0, -1].argmax().item())


if __name__ == "__main__":
    main(*sys.argv[1:])
