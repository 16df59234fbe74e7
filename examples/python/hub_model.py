"""Restores GPT-2 in place from the Hugging Face Hub's folder, with no conversion.

usage: hub_model.py OUTPUT.nestbuf [FOLDER]

It checks the logits against `from_pretrained`, saves the weights, and compares the saved file with
the folder. Without FOLDER it downloads `openai-community/gpt2`, which has 550 MB.
"""

import sys

import huggingface_hub
import torch
from transformers import GPT2Config, GPT2LMHeadModel

import nestbuf


def restored(folder: str) -> torch.nn.Module:
    model: torch.nn.Module = GPT2LMHeadModel(GPT2Config.from_pretrained(folder))
    # The folder holds the model's body, whose names here start with "transformer.". It has no
    # `lm_head.weight`, but that is not missing: the model ties it to the embeddings.
    _, report = nestbuf.restore(
        folder, model, renames={"": "transformer"}, allow_unexpected=True, in_place=True
    )
    # The folder also holds each layer's causal mask, which today's model computes.
    assert all(str(name).endswith(".attn.bias") for (name,) in report.unexpected)
    print(f"restored {report.restored} tensors, and passed over {len(report.unexpected)} masks")
    return model.eval()


def main(output: str, folder: str | None = None) -> None:
    folder = folder or huggingface_hub.snapshot_download(
        "openai-community/gpt2", allow_patterns=["config.json", "model.safetensors"]
    )
    model = restored(folder)

    tokens = torch.arange(16).unsqueeze(0)
    with torch.no_grad():
        expected = GPT2LMHeadModel.from_pretrained(folder)(tokens).logits
        assert torch.equal(model(tokens).logits, expected)
    print("the logits are those of from_pretrained", flush=True)

    # Under the folder's names, so that the masks are all that differs.
    nestbuf.save(output, model.get_submodule("transformer"))
    print(nestbuf.diff(folder, output))


if __name__ == "__main__":
    main(*sys.argv[1:])
