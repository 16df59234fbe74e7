"""A PyTorch run on a machine that may be taken away: it saves when SIGTERM comes, and every few
steps in case SIGKILL does. However often it is stopped, it ends with the same bits.

usage: python train_preemptible.py FOLDER [STEPS]
"""

import random
import signal
import sys

import numpy as np
import torch

import nestbuf


def main(folder, steps=200):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(32, 256), torch.nn.GELU(), torch.nn.Dropout(0.1), torch.nn.Linear(256, 32)
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    state = {"model": model, "optimizer": optimizer, "rng": nestbuf.GlobalRandomState()}

    with nestbuf.CheckpointManager(folder, keep=2) as manager:
        manager.lock()  # Clears away what a killed run has left, even if no step is left to do.
        step, state = manager.restore(like=state, in_place=True)
        step = step or 0

        # A signal can come in the middle of an update, when the weights belong to no step. So the
        # handler only takes note, and the loop saves once the step is whole.
        stopped_by = []
        signal.signal(signal.SIGTERM, lambda number, frame: stopped_by.append(number))

        while step < steps:
            inputs = torch.randn(16, 32)
            loss = torch.nn.functional.mse_loss(model(inputs), inputs.flip(1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            is_last = bool(stopped_by) or step == steps
            if is_last or step % 10 == 0:
                manager.save(step, state)
            print(f"step {step}: loss {loss.item()}", flush=True)
            if is_last:
                break
    return 0 if step == steps else 128 + signal.SIGTERM


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], *map(int, sys.argv[2:])))
