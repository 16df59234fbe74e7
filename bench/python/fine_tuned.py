"""Real weights, and what real steps of AdamW make of them. Training runs once and is cached."""

from __future__ import annotations

import os
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch

State = dict[str, torch.Tensor]

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
TOKENS_A_STEP = 64


def published(model: str) -> State:
    file = huggingface_hub.hf_hub_download(model, "model.safetensors")
    return {name: tensor.clone() for name, tensor in safetensors.torch.load_file(file).items()}


def train(steps: int, rate: float) -> dict[str, State]:
    """Trains SmolLM2 in float32 on the text of the license, and rounds it back to bfloat16."""
    import transformers

    text = (Path(__file__).parents[2] / "LICENSE").read_text()
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    tokens = tokenizer(" ".join(text.split()), return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, fused=True)
    for batch in tokens.split(TOKENS_A_STEP, dim=1)[:steps]:
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    parameters = dict(model.named_parameters())
    return {"weights": {name: p.detach().bfloat16() for name, p in parameters.items()}} | {
        moment: {name: optimizer.state[p][moment] for name, p in parameters.items()}
        for moment in ("exp_avg", "exp_avg_sq")
    }


def trained(steps: int, rate: float, part: str = "weights") -> State:
    """`part` may also be one of Adam's moments: "exp_avg" or "exp_avg_sq"."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "nestbuf-bench"
    file = cache / f"adamw-{steps}-{rate:g}.pt"
    if not file.exists():
        cache.mkdir(parents=True, exist_ok=True)
        torch.save(train(steps, rate), file.with_suffix(".part"))
        file.with_suffix(".part").rename(file)
    return {name: tensor.clone() for name, tensor in torch.load(file, mmap=True)[part].items()}
