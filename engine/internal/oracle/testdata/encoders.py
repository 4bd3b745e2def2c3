"""Record what sentence-transformers computes for texts, with tiny random models and published ones.

Usage: encoders.py OUT [MODEL...]

OUT holds texts.json, whose first text is also the query. It gains a folder for each tiny model. For each of those and
each MODEL folder it gains NAME.f32: a vector of length 1 for each text, or a cross-encoder's logit for it.
"""

import json
import string
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer
from tiny_models import randomise
from tokenizers import pre_tokenizers, processors

CHARACTERS = string.ascii_letters + string.digits + string.punctuation
WORDS = ["the", "in", "er", "light", "house"]
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3, "num_attention_heads": 4}

# The model type, and its pooling or "rank".
TINY = {
    "bert-cls": ("bert", "cls"),
    "bert-rank": ("bert", "rank"),
    "xlm-roberta-mean": ("xlm-roberta", "mean"),
    "xlm-roberta-rank": ("xlm-roberta", "rank"),
    "qwen3-last": ("qwen3", "lasttoken"),
    "qwen3-mean": ("qwen3", "mean"),
}


def make_tokenizer(model_type: str) -> Any:
    library: Any = transformers
    pieces = [*CHARACTERS, *WORDS]
    if model_type == "bert":
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces, *("##" + piece for piece in pieces)]
        return library.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)})
    if model_type == "xlm-roberta":
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "▁", *pieces, *("▁" + word for word in WORDS)]
        return library.XLMRobertaTokenizer(vocab=[(token, -3 - i / 50) for i, token in enumerate(tokens)])
    end = "<|endoftext|>"
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "th", end]
    tokenizer = library.Qwen2Tokenizer(vocab={token: i for i, token in enumerate(tokens)}, merges=[("t", "h")])
    ending = processors.TemplateProcessing(single=f"$A {end}", special_tokens=[(end, tokens.index(end))])
    tokenizer.backend_tokenizer.post_processor = ending
    return tokenizer


def make(folder: Path, model_type: str, pooling: str) -> None:
    library: Any = transformers
    tokenizer = make_tokenizer(model_type)
    settings: dict[str, Any] = {"vocab_size": len(tokenizer), "max_position_embeddings": 322, **SIZES}
    if model_type == "qwen3":
        settings |= {"num_key_value_heads": 2, "head_dim": 32}
    elif model_type == "xlm-roberta":
        settings |= {"type_vocab_size": 1}
    config = library.AutoConfig.for_model(model_type, num_labels=1, **settings)
    torch.manual_seed(1)
    model = (library.AutoModelForSequenceClassification if pooling == "rank" else library.AutoModel).from_config(config)
    randomise(model)
    tokenizer.model_max_length = 320
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if pooling == "rank":
        CrossEncoder(str(folder)).save(str(folder))
    else:
        modules = [Transformer(str(folder), max_seq_length=300), Pooling(SIZES["hidden_size"], pooling)]
        SentenceTransformer(modules=modules).save(str(folder), create_model_card=False)


def record(folder: Path, texts: list[str], out: Path) -> None:
    if "SequenceClassification" in (folder / "config.json").read_text():
        pairs = [(texts[0], text) for text in texts]
        outputs = CrossEncoder(str(folder)).predict(pairs, batch_size=1, activation_fn=torch.nn.Identity())
    else:
        outputs = SentenceTransformer(str(folder)).encode(texts, batch_size=1, normalize_embeddings=True)
    outputs.astype("float32").tofile(out / f"{folder.name}.f32")


def main(out: Path, published: list[Path]) -> None:
    texts = json.loads((out / "texts.json").read_text())
    for name, kind in TINY.items():
        make(out / name, *kind)
    for folder in [*(out / name for name in TINY), *published]:
        record(folder, texts, out)


if __name__ == "__main__":
    with torch.no_grad():
        main(Path(sys.argv[1]), [Path(folder) for folder in sys.argv[2:]])
