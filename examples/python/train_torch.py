"""A PyTorch run that resumes bit for bit, however it is killed.

usage: python train_torch.py FOLDER [STEPS]
"""

import random
import sys

import numpy as np
import torch

import nestbuf

VOCABULARY, WIDTH = 32, 16


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(VOCABULARY, WIDTH)
        self.mix = torch.nn.Sequential(
            torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU(), torch.nn.Dropout(0.1)
        )
        self.head = torch.nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.mix(self.embed(tokens)))


def main(folder, steps=30):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    generator = np.random.default_rng(0)
    model = Model().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones=[8, 22], gamma=0.5)
    state = {
        "model": model,
        "optimizer": optimizer,
        "scheduler": scheduler,
        "data": generator,
        "rng": nestbuf.GlobalRandomState(),
    }

    with nestbuf.CheckpointManager(folder, keep=2) as manager:
        done, state = manager.restore(like=state, in_place=True)
        for step in range((done or 0) + 1, steps + 1):
            tokens = torch.from_numpy(generator.integers(VOCABULARY, size=random.randint(8, 16)))
            loss = torch.nn.functional.cross_entropy(model(tokens), (tokens + 1) % VOCABULARY)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
            if step % 5 == 0:
                manager.save(step, state, metric=loss.item())
            print(f"step {step}: loss {loss.item()}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
