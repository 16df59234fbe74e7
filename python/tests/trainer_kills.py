"""Kills training runs at random moments, and checks that each ends with an unbroken run's bits.

usage: trainer_kills.py [ROUNDS [KIND...]]

The libraries are imported once, and each life of a run is forked from here.
"""

import gc
import logging
import os
import pathlib
import random
import signal
import socket
import sys
import tempfile
import time
import traceback
import warnings

import lightning
import peft
import torch
import torch._dynamo  # The optimizer would import it in each life.
import trainer_runs as runs
import transformers

import nestbuf

WIDTH = 128


def hugging_face(folder, tell, is_lora=False, loads_best=False, **given):
    class Tell(transformers.TrainerCallback):
        def on_step_end(self, *args, **kwargs):
            tell()

    model = runs.gpt(WIDTH)
    if is_lora:
        model = peft.get_peft_model(model, peft.LoraConfig(lora_dropout=0.1, fan_in_fan_out=True))
    options = {"max_steps": 20, "save_steps": 1, "save_total_limit": 2}
    if loads_best:
        options |= {"eval_strategy": "steps", "eval_steps": 1, "load_best_model_at_end": True}
    if "RANK" in os.environ:
        options |= {"ddp_backend": "gloo", "ddp_find_unused_parameters": False}
    trainer = runs.hugging_face(folder, model=model, given={"callbacks": [Tell]} | given, **options)
    trainer.train(resume_from_checkpoint=any(folder.glob("checkpoint-*")))
    return {"model": model, "optimizer": trainer.optimizer.state_dict()}


def lightning_run(folder, tell, **options):
    class Tell(lightning.Callback):
        def on_train_epoch_end(self, *args):
            tell()

    model = runs.Net(width=64 * WIDTH)
    trainer = runs.lightning_trainer(folder, 20, callbacks=[Tell()], **options)
    trainer.fit(model, ckpt_path="last")
    return {"model": model.state_dict(), "optimizer": trainer.optimizers[0].state_dict()}


# The number of processes, the run, and its options.
KINDS = {
    "trainer": (1, hugging_face, {}),
    "waiting": (1, hugging_face, {"background": False}),
    "lora": (1, hugging_face, {"is_lora": True}),
    "two": (2, hugging_face, {}),
    "two-best": (2, hugging_face, {"loads_best": True, "background": False}),
    "lightning": (1, lightning_run, {}),
    "lightning-two": (2, lightning_run, {"devices": 2, "strategy": "ddp"}),
}


def start(kind, folder, rank, port, pipe):
    if child := os.fork():
        return child
    try:
        count, run, options = KINDS[kind]
        if count > 1:
            os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
            os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
            os.environ.update(WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count))
        state = run(folder, lambda: rank or os.write(pipe, b"."), **options)
        nestbuf.save(folder / f"end-{rank}", state, durable=False)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def live(kind, folder, steps=None, delay=0):
    """Kills all processes `delay` seconds after so many steps. Returns whether they finished."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    output, pipe = os.pipe()
    children = [start(kind, folder, rank, port, pipe) for rank in range(KINDS[kind][0])]
    os.close(pipe)
    with open(output, "rb") as told:
        if len(told.read(steps)) == steps:
            time.sleep(delay)
            for number in (signal.SIGSTOP, signal.SIGKILL):  # None sees another die.
                for child in children:
                    os.kill(child, number)
        statuses = {os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children}
    assert statuses <= {0, -signal.SIGKILL}, statuses
    return statuses == {0}


def ending(folder):
    return {file.name: file.read_bytes() for file in folder.glob("end-*")}


def check(kind, root, rounds):
    assert live(kind, root / "whole")
    kills = mid_save = 0
    for seed in range(rounds):
        folder, choices = root / str(seed), random.Random(seed)
        while not live(kind, folder, choices.randint(1, 8), choices.uniform(0, 0.03)):
            kills += 1
            mid_save += any(folder.glob("_nestbuf-unfinished-*"))
            for saved in (*folder.glob("checkpoint-*"), *folder.glob("*.ckpt")):
                with nestbuf.open(saved) as reader:
                    assert reader.has_checksums
                    reader.verify()
        assert ending(folder) == ending(root / "whole") != {}, f"{kind}, seed {seed}"
        assert not any(folder.glob("_*"))
    during = f", {mid_save} of them during a save" if mid_save else ""
    print(f"{kind}: the same bits in {rounds} runs, after {kills} kills{during}", flush=True)


def main(rounds="5", *kinds):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    runs.gpt()  # Imports the model's code.
    gc.freeze()
    for kind in kinds or KINDS:
        with tempfile.TemporaryDirectory() as root:
            check(kind, pathlib.Path(root), int(rounds))


if __name__ == "__main__":
    main(*sys.argv[1:])
