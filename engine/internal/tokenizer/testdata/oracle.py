"""Train a small tokenizer in the style of each published family, and record how its own library encodes texts.

Usage: oracle.py TEXTS.json OUT REAL_MODEL. Writes the folders OUT/STYLE, each as a model's, with expected.json.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import sentencepiece
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    models,
    normalizers,
    processors,
    trainers,
)
from tokenizers import pre_tokenizers as pre

CONTROL = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
WORDS = ["<think>", "<tool_call>"]

# These are not taken from the Go table: recognizing them is part of what is tested.
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GPT4O = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN = GPT4O.replace("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "").replace("{1,3}", "")
DEEPSEEK3 = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    (
        "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
        "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
    ),
]


def finish(tokenizer: Tokenizer, bos: bool) -> Tokenizer:
    tokenizer.add_special_tokens(CONTROL)
    tokenizer.add_tokens([AddedToken(word, normalized=False) for word in WORDS])
    if bos:
        special = [("<s>", tokenizer.token_to_id("<s>"))]
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=special)
    return tokenizer


def byte_level(corpus: list[str], splits: list[Any], *, whole_words: bool = False, nfc: bool = False) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    # Trained without the splits, merges cross their edges, so an edge in the wrong place changes the tokens.
    to_bytes = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = to_bytes
    trainer = trainers.BpeTrainer(vocab_size=3000, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(corpus, trainer)
    if whole_words:
        spec = json.loads(tokenizer.to_str())
        spec["model"]["ignore_merges"] = True
        del spec["model"]["merges"][::3]  # leaves tokens that only a whole word reaches
        tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.pre_tokenizer = pre.Sequence([*splits, to_bytes]) if splits else pre.ByteLevel(add_prefix_space=False)
    if nfc:
        tokenizer.normalizer = normalizers.NFC()
    return finish(tokenizer, bos=whole_words)


def isolate(*patterns: str) -> list[Any]:
    return [pre.Split(Regex(pattern), "isolated") for pattern in patterns]


def metaspace(corpus: list[str], scheme: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    escape = normalizers.Replace(" ", "▁")
    if scheme == "legacy":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), escape])
    elif scheme == "gemma":
        tokenizer.normalizer = escape
        tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    else:
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=False)
    fixed = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=1500, special_tokens=fixed, limit_alphabet=100, show_progress=False)
    tokenizer.train_from_iterator(corpus, trainer)
    spec = json.loads(tokenizer.to_str())
    del spec["added_tokens"][3:]
    return finish(Tokenizer.from_str(json.dumps(spec)), bos=True)


def record(folder: Path, ids: list[list[int]]) -> None:
    (folder / "expected.json").write_text(json.dumps(ids))


def main() -> None:
    texts: list[str] = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    out = Path(sys.argv[2])
    corpus = texts[::2]
    for token in CONTROL + WORDS:
        corpus = [text.replace(token, "") for text in corpus]

    stripping = byte_level(corpus, [pre.Split(Regex(LLAMA3), "removed", invert=True)])
    stripping.add_special_tokens(
        [AddedToken("<|im_start|>", lstrip=True, normalized=False), AddedToken("</s>", rstrip=True, normalized=False)]
    )
    styles = {
        "gpt2": byte_level(corpus, []),
        "llama3": byte_level(corpus, isolate(LLAMA3), whole_words=True),
        "qwen2": byte_level(corpus, isolate(LLAMA3.replace("{1,3}", "")), nfc=True),
        "phi4": stripping,
        "tekken": byte_level(corpus, isolate(TEKKEN), whole_words=True),
        "gpt4o": byte_level(corpus, isolate(GPT4O), whole_words=True),
        "deepseek3": byte_level(corpus, isolate(*DEEPSEEK3)),
        **{f"spm-{scheme}": metaspace(corpus, scheme) for scheme in ["legacy", "first", "always", "gemma"]},
    }
    for name, tokenizer in styles.items():
        (out / name).mkdir()
        tokenizer.save(str(out / name / "tokenizer.json"))
        record(out / name, [tokenizer.encode(text).ids for text in texts])

    real = out / "real"
    shutil.copytree(sys.argv[3], real, ignore=shutil.ignore_patterns("*.safetensors"), copy_function=shutil.copyfile)
    real.chmod(0o700)
    tokenizer = Tokenizer.from_file(str(real / "tokenizer.json"))
    record(real, [tokenizer.encode(text).ids for text in texts])

    variants: dict[str, dict[str, Any]] = {
        "proto": {},
        "proto-no-bytes": {"byte_fallback": False, "split_by_whitespace": False, "add_dummy_prefix": False},
        "proto-unigram": {"model_type": "unigram"},
        "proto-nfkc": {"normalization_rule_name": "nfkc"},
    }
    for name, options in variants.items():
        (out / name).mkdir()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(corpus),
            model_prefix=str(out / name / "tokenizer"),
            vocab_size=1200,
            character_coverage=0.98,
            hard_vocab_limit=False,
            remove_extra_whitespaces=False,
            allow_whitespace_only_pieces=True,
            num_threads=1,
            minloglevel=2,
            **{"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity", **options},
        )
        processor = sentencepiece.SentencePieceProcessor(model_file=str(out / name / "tokenizer.model"))
        record(out / name, processor.encode(texts, add_bos=True))


if __name__ == "__main__":
    main()
