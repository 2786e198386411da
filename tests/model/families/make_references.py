#!/usr/bin/env python3
"""Writes tests/data/families from transformers. Needs `pip install torch transformers`."""

import json
import sys
from pathlib import Path

import numpy
import tokenizers
import torch
import transformers
from huggingface_hub import snapshot_download
from public_models import MODELS

OUT = Path(__file__).resolve().parents[2] / "data" / "families"
TEXTS = [
    "Hello, world! It's 2026: we'll pay $1,234.50... DON'T.",
    "def f(x):\r\n\treturn  x**2   # squared\n\n\n    ",
    "Grüße, café and cafe\u0301; 世界 こんにちは Привет ١٢٣ ½ 👩‍🔬\u00a0\u2003end",
    "\u1100\u1161\u11a7 a \u180e\u180e b",
    "a" * 300 + " " * 70 + "=" * 90,
]
COMMON = {"vocab_size": 400, "hidden_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4}
COMMON |= {"intermediate_size": 96, "eos_token_id": 2, "bos_token_id": 0, "pad_token_id": 0}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 1e3, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0}
YARN |= {"original_max_position_embeddings": 512}
CONFIGS = {
    "llama": {"num_key_value_heads": 1, "rope_parameters": LLAMA3, "tie_word_embeddings": True},
    "qwen3": {"num_key_value_heads": 4, "head_dim": 24, "rope_parameters": YARN},
    "qwen3_moe": {
        **{"num_key_value_heads": 2, "head_dim": 32, "mlp_only_layers": [1]},
        **{"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32},
        "norm_topk_prob": True,
    },
    "granitemoe": {
        **{"num_key_value_heads": 2, "num_local_experts": 6, "num_experts_per_tok": 2},
        **{"embedding_multiplier": 3.0, "residual_multiplier": 0.6, "logits_scaling": 2.0},
        **{"attention_multiplier": 0.1, "intermediate_size": 32, "tie_word_embeddings": True},
    },
    "kimi_linear": {
        **{"num_key_value_heads": 4, "kv_lora_rank": 32, "qk_rope_head_dim": 8},
        **{"qk_nope_head_dim": 16, "v_head_dim": 16, "moe_intermediate_size": 32},
        **{"num_experts": 8, "num_experts_per_token": 3, "num_shared_experts": 1},
        **{"moe_renormalize": True, "first_k_dense_replace": 1, "mla_use_nope": True},
        "linear_attn_config": {
            **{"kda_layers": [1, 2], "full_attn_layers": [3], "short_conv_kernel_size": 4},
            **{"num_heads": 2, "head_dim": 32},
        },
    },
}
# Qwen's pattern and markers. The template only has to mention what Qwen3's does.
PATTERN = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
PATTERN += r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
MARKERS = ["think", "tool_call", "tool_response"]
TEMPLATE = "<args-json-object> add_generation_prompt enable_thinking <think>"


def write_tokenizer():
    pre = tokenizers.pre_tokenizers
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.normalizer = tokenizers.normalizers.NFC()
    split = pre.Split(tokenizers.Regex(PATTERN), "isolated")
    bytes_only = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre.Sequence([split, bytes_only])
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=390,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre.ByteLevel.alphabet(),
    )
    tokenizer.train_from_iterator([*TEXTS, Path(__file__).read_text()], trainer)
    tokenizer.add_tokens([f"<{slash}{name}>" for name in MARKERS for slash in ("", "/")])
    folder = OUT / "tokenizer"
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    cases = {text: tokenizer.encode(text).ids for text in TEXTS}
    (folder / "expected.json").write_text(json.dumps(cases))


def load(folder):
    auto = transformers.AutoModelForCausalLM
    return auto.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


@torch.no_grad()
def continue_greedily(model, ids, count):
    """Returns the further ids, and the logits of all positions but the last."""
    text = list(ids)
    for _ in range(count):
        logits = model(torch.tensor([text]), use_cache=False).logits[0]
        text.append(int(logits[-1].argmax()))
    return text[len(ids) :], logits.numpy()


@torch.no_grad()
def write_random_model(kind, values):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **COMMON | values)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for tensor in model.state_dict().values():
        spread = 0.3 if tensor.ndim == 1 or tensor.shape[-1] < 8 else tensor.shape[-1] ** -0.5
        tensor.copy_(torch.randn(tensor.shape) * spread + (1 if tensor.ndim == 1 else 0))
    folder = OUT / kind
    model.bfloat16().save_pretrained(folder)
    # As the published file spells it.
    saved = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(saved | values, indent=1))
    ids = torch.randint(400, (133,)).tolist()  # Past a block of the cache.
    greedy, logits = continue_greedily(load(folder), ids, 8)
    numpy.save(folder / "expected.npy", logits[::4])
    (folder / "expected.json").write_text(json.dumps({"ids": ids, "greedy": greedy}))


def write_real_model(name):
    files = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]
    folder = Path(snapshot_download(name, revision=MODELS[name], allow_patterns=files))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    system = [{"role": "system", "content": "Be brief."}] if "granite" in name else []
    messages = [*system, {"role": "user", "content": "Why is the sky blue?"}]
    ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    greedy, logits = continue_greedily(load(folder), ids, 24)
    expected = {"messages": messages, "ids": ids, "greedy": greedy}
    expected["text"] = tokenizer.decode(greedy, skip_special_tokens=True)
    # AutoTokenizer drops SmolLM2's splitting of digits, which the published file asks for.
    published = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    expected["texts"] = {text: published.encode(text).ids for text in TEXTS}
    stem = OUT / name.split("/")[1]
    numpy.save(f"{stem}.npy", logits[:, ::97])
    Path(f"{stem}.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["tokenizer", *CONFIGS, *MODELS]
    for each in wanted:
        if each in CONFIGS:
            write_random_model(each, CONFIGS[each])
        else:
            write_real_model(each) if each in MODELS else write_tokenizer()
