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


def word_piece(corpus: list[str], **settings: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(**settings)
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    trainer = trainers.WordPieceTrainer(vocab_size=3000, special_tokens=special, show_progress=False)
    # GGUF cannot spell a token that continues a word with this mark and more.
    tokenizer.train_from_iterator([text.replace("▁", " ") for text in corpus], trainer)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def unigram(folder: Path, *, tidy: bool) -> Tokenizer:
    """Rebuild a SentencePiece model, with its compiled NFKC rules, as XLM-RoBERTa's tokenizer.json has it."""
    file = folder / "tokenizer.model"
    trained = sentencepiece.SentencePieceProcessor(model_file=str(file))
    vocabulary = [(trained.id_to_piece(i), trained.get_score(i)) for i in range(len(trained)) if not trained.is_byte(i)]
    tokenizer = Tokenizer(models.Unigram(vocabulary, unk_id=trained.unk_id()))
    tokenizer.normalizer = normalizers.Precompiled(charsmap(file.read_bytes()))
    tokenizer.pre_tokenizer = pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()]) if tidy else pre.Metaspace()
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return tokenizer


def charsmap(model: bytes) -> bytes:
    """Take the field that follows the normalizer's name, which saves a dependency on protobuf."""
    rest = model[model.rindex(b"nmt_nfkc\x12") + 9 :]
    size = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(rest[:3]))
    return rest[3 : 3 + size]


def record_pairs(folder: Path, tokenizer: Tokenizer, texts: list[str]) -> None:
    pairs = []
    for i in range(200):
        limit, a, b = 8 + i % 50, texts[i], texts[-i]
        tokenizer.no_truncation()
        bare = [tokenizer.encode(text, add_special_tokens=False).ids for text in (a, b)]
        tokenizer.enable_truncation(limit)
        pair = tokenizer.encode(a, b)
        pairs.append({"A": bare[0], "B": bare[1], "Limit": limit, "IDs": pair.ids, "Second": pair.type_ids.count(0)})
    (folder / "pairs.json").write_text(json.dumps(pairs))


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
        "proto-unigram": {"model_type": "unigram", "normalization_rule_name": "nmt_nfkc"},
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

    roberta = byte_level(corpus, [])
    ids = {token: (token, roberta.token_to_id(token)) for token in CONTROL}
    roberta.post_processor = processors.RobertaProcessing(ids["</s>"], ids["<s>"])
    encoders = {
        "wordpiece": word_piece(corpus),
        "wordpiece-cased": word_piece(corpus, lowercase=False),
        "wordpiece-accents": word_piece(corpus, strip_accents=False),
        "unigram": unigram(out / "proto-unigram", tidy=True),
        "unigram-spaces": unigram(out / "proto-unigram", tidy=False),
        "roberta": roberta,
    }
    for name, tokenizer in encoders.items():
        (out / name).mkdir()
        tokenizer.save(str(out / name / "tokenizer.json"))
        record(out / name, [tokenizer.encode(text).ids for text in texts])
        record_pairs(out / name, tokenizer, texts)


if __name__ == "__main__":
    main()
