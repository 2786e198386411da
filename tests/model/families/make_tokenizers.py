"""Writes small tokenizers with the structure of Qwen3.6's and DeepSeek-V4's, and the ids that the
tokenizers library gives with them. They fit a model with 400 ids. It needs tokenizers 0.23."""

import json
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, normalizers, pre_tokenizers

OUT = Path(__file__).resolve().parents[2] / "data" / "families"
TEXTS = [
    "It's 2026: we'LL pay $1234567.50... (see.this) #tag @you _x",
    "def f(x):\r\n\treturn  x**2   # squared\n\n\n    ",
    "cafe\u0301 q\u0323\u0307 !\u0301? नमस्ते दुनिया สวัสดี",
    "世界abcこんにちは、カタカナー123龥龦 한국어 ١٢٣٤ ½",
    "👩‍🔬\u00a0\u2003end \x00\x7f\u200b\u200bx €+¿ \u180e\u180e b",
]
QWEN_PATTERN = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
QWEN_PATTERN += r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
DEEPSEEK_PATTERN = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
DEEPSEEK_PATTERN += r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*"
DEEPSEEK_PATTERN += r"|\s*[\r\n]+|\s+(?!\S)|\s+"


def write(name, normalizer, patterns, special, other_markers):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.normalizer = normalizer
    bytes_only = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    # Merges that are learnt on whole texts cross the splits, so a missed split changes the ids.
    tokenizer.pre_tokenizer = bytes_only
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=394, special_tokens=special, initial_alphabet=alphabet, max_token_length=4
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    splits = [pre_tokenizers.Split(tokenizers.Regex(each), "isolated") for each in patterns]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, bytes_only])
    tokenizer.add_tokens(other_markers)
    folder = OUT / name
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    marked = "a <".join(map(str, special + other_markers))
    expected = {"ordinary": {text: tokenizer.encode(text).ids for text in TEXTS}}
    expected["special"] = {marked: tokenizer.encode(marked).ids}
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    names = ["think", "tool_call", "tool_response"]
    write(
        "tokenizer-qwen3.6",
        normalizers.NFC(),
        [QWEN_PATTERN],
        ["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        [AddedToken(f"<{slash}{name}>", normalized=False) for name in names for slash in ("", "/")],
    )
    write(
        "tokenizer-deepseek-v4",
        normalizers.Sequence([]),
        [r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", DEEPSEEK_PATTERN],
        ["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜▁pad▁｜>"],
        ["<｜User｜>", "<｜Assistant｜>", "<think>", "</think>", "｜DSML｜"],
    )
