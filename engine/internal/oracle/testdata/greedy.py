"""Record what transformers replies to prompts, greedily and at float32.

Usage: greedy.py MODEL OUT TOKENS PROMPT...

A prompt is a user's message if the model has a chat template, and otherwise text to continue.
OUT gains replies.json, and for prompt N the file N.f32: the logits of the prompt and the reply.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def main(folder: str, out: Path, count: int, prompts: list[str]) -> None:
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    texts = prompts
    if tokenizer.chat_template:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        texts = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
    generated = model.generate(**batch, max_new_tokens=count, do_sample=False)

    replies = []
    for i, text in enumerate(texts):
        prompt = tokenizer(text).input_ids
        reply = generated[i, batch.input_ids.shape[1] :].tolist()
        logits = model(torch.tensor([prompt + reply])).logits[0]
        logits.numpy().tofile(out / f"{i}.f32")
        replies.append({"Prompt": prompt, "Reply": reply, "Text": tokenizer.decode(reply)})
    (out / "replies.json").write_text(json.dumps(replies))


if __name__ == "__main__":
    with torch.no_grad():
        main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
