"""Make a random checkpoint beside each config.json under a folder, and record its logits.

Usage: tiny_models.py FOLDER

Each subfolder holds config.json and case.json. It gains weights, a tokenizer, and logits.f32:
what transformers computes, at float32, for the case's tokens.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM


def randomise(model: torch.nn.Module) -> None:
    """Give every parameter values that matter: fresh norms and biases would hide a mix-up."""
    for name, parameter in model.named_parameters():
        if name.endswith(".bias"):
            parameter.normal_(0, 0.3)
        elif parameter.dim() == 1:
            parameter.uniform_(0.5, 1.5)
        else:
            parameter.normal_(0, 0.15)


def write_tokenizer(folder: Path) -> None:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [("t", "h"), ("th", "e"), ("Ġ", "the")]
    tokens = alphabet + [left + right for left, right in merges]
    tokenizer = Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def make(folder: Path) -> None:
    case = json.loads((folder / "case.json").read_text())
    written = (folder / "config.json").read_text()
    torch.manual_seed(1)
    factory: Any = AutoModelForCausalLM  # its from_config has no annotations
    model = factory.from_config(AutoConfig.from_pretrained(folder))
    randomise(model)
    model.to(getattr(torch, case["DType"]))
    model.save_pretrained(folder, max_shard_size="100KB" if case["Sharded"] else "1GB")
    if not case["Resaved"]:
        (folder / "config.json").write_text(written)
    write_tokenizer(folder)

    model = factory.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    logits = model(torch.tensor([case["Tokens"]])).logits[0]
    logits.numpy().tofile(folder / "logits.f32")


if __name__ == "__main__":
    with torch.no_grad():
        for subfolder in sorted(Path(sys.argv[1]).iterdir()):
            make(subfolder)
