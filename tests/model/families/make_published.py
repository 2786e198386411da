#!/usr/bin/env python3
"""Writes small random checkpoints in the forms in which DeepSeek and Qwen publish theirs, and the
logits that transformers computes from those files in float32.

Needs `pip install torch transformers accelerate`. With no arguments it writes tests/data/families.
With FOLDER FIRST_SEED END_SEED it writes checkpoints of random sizes and constants there, which
test_published.py takes from $SLUICE_MORE_CHECKPOINTS.
"""

import functools
import json
import random
import re
import sys
from pathlib import Path

import numpy
import torch
import transformers
from make_references import OUT, continue_greedily
from safetensors.torch import save_file

QWEN = {"vocab_size": 400, "hidden_size": 64, "num_hidden_layers": 4, "rms_norm_eps": 1e-3}
QWEN |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32, "eos_token_id": 2}
QWEN |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_conv_kernel_dim": 4}
QWEN |= {"linear_key_head_dim": 16, "linear_value_head_dim": 16, "hidden_act": "silu"}
QWEN |= {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
QWEN |= {"shared_expert_intermediate_size": 32, "tie_word_embeddings": False}
QWEN |= {
    "layer_types": ["linear_attention", "linear_attention", "full_attention"] + ["full_attention"]
}
QWEN |= {
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e3, "partial_rotary_factor": 0.25}
}
QWEN["rope_parameters"] |= {"mrope_section": [2, 1, 1], "mrope_interleaved": True}
QWEN4 = QWEN | {"hc_count": 3, "hc_lowrank": 12, "output_gate_type": "sigmoid"}
QWEN4 |= {"indexer_n_heads": 3, "indexer_kv_heads": 1, "indexer_head_dim": 12}
QWEN4 |= {"indexer_budget": 20, "indexer_compress_ratio": 4, "linear_value_head_dim": 24}
QWEN4 |= {"ple_layer_ids": [2], "ple_embed_dim": 40, "ple_conv_kernel_size": 4, "ngram_size": 3}
QWEN4 |= {"heads_per_ngram": 2, "ngram_vocab_size_base": 500, "split_ngram_parts": 12}
QWEN4 |= {"make_ngram_vocab_size_divisible_by": 12}
DEEPSEEK = {"vocab_size": 400, "hidden_size": 64, "num_hidden_layers": 4, "rms_norm_eps": 1e-3}
DEEPSEEK |= {"num_attention_heads": 4, "num_key_value_heads": 1, "head_dim": 32, "q_lora_rank": 32}
DEEPSEEK |= {"qk_rope_head_dim": 8, "o_groups": 2, "o_lora_rank": 32, "sliding_window": 24}
DEEPSEEK |= {"index_n_heads": 4, "index_head_dim": 16, "index_topk": 9, "hidden_act": "silu"}
DEEPSEEK |= {"hc_mult": 4, "hc_eps": 1e-3, "hc_sinkhorn_iters": 3, "swiglu_limit": 1.5}
DEEPSEEK |= {"n_routed_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
DEEPSEEK |= {"num_hash_layers": 1, "compress_ratios": [0, 4, 128, 4, 0], "expert_dtype": "fp4"}
DEEPSEEK |= {"scoring_func": "sqrtsoftplus", "routed_scaling_factor": 1.5, "eos_token_id": 1}
DEEPSEEK |= {"rope_theta": 100, "compress_rope_theta": 1600, "tie_word_embeddings": False}
DEEPSEEK |= {
    "rope_scaling": {"type": "yarn", "factor": 16, "original_max_position_embeddings": 256}
}
# Each has a model_type, its text config, and the sides of its FP8 blocks, if any.
CHECKPOINTS = {
    "qwen3_5_moe": ("qwen3_5_moe", QWEN | {"linear_key_head_dim": 24}, None),
    "qwen3_5_moe_fp8": ("qwen3_5_moe", QWEN, [32, 32]),
    "qwen4_exp": ("qwen4_exp", QWEN4, [32, 32]),
    "deepseek_v4": ("deepseek_v4", DEEPSEEK, [32, 32]),
}
TOWER = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "patch_size": 2}
TOWER |= {"num_position_embeddings": 4, "out_hidden_size": 8, "in_channels": 3}
TOWER |= {"spatial_merge_size": 2, "temporal_patch_size": 2}
TABLE_SCALE = torch.tensor([0.0123]).bfloat16()
FP8_MODULES = {
    "qwen3_5_moe": r"in_proj_(qkv|z)|(out|[qkvo]|gate|up|down)_proj",
    "qwen4_exp": r"experts\.\d",
    "deepseek_v4": r"attn\.(wq_[ab]|wkv|wo_[ab]|indexer\.wq_b)|shared_experts",
}
# From the modules of transformers to DeepSeek's names, in this order.
DEEPSEEK_NAMES = [
    *[(r"^model\.", ""), ("embed_tokens", "embed"), ("lm_head", "head"), ("self_attn", "attn")],
    *[(r"\.mlp\.", ".ffn."), ("input_layernorm", "attn_norm"), (r"hc_head\.hc_", "hc_head_")],
    *[("post_attention_layernorm", "ffn_norm"), (r"(attn|ffn)_hc\.", r"hc_\1_")],
    *[
        (r"compressor\.indexer\.q_b_proj", "indexer.wq_b"),
        (r"compressor\.indexer\.scorer", "indexer"),
    ],
    *[(r"compressor\.indexer", "indexer.compressor"), (r"compressor\.kv_norm", "compressor.norm")],
    *[(r"compressor\.gate_proj", "compressor.wgate"), ("position_bias", "ape"), ("kv_proj", "wkv")],
    *[(r"([qo]_[ab])_proj", r"w\1"), ("q_a_norm", "q_norm"), ("sinks", "attn_sink")],
    *[("gate_proj", "w1"), ("up_proj", "w3"), ("down_proj", "w2"), ("e_score_correction_", "")],
]


def random_like(name, tensor, text):
    if name.endswith("tid2eid"):
        return torch.rand(len(tensor), text["n_routed_experts"]).argsort()[:, : tensor.shape[1]]
    if not tensor.is_floating_point():
        return tensor
    noise = torch.randn(tensor.shape)
    if "embed_tokens" in name or "ngram_embedding" in name or "position_bias" in name:
        return noise
    if tensor.ndim > 1:
        return noise * tensor.shape[-1] ** -0.5
    is_gain = "norm" in name and ("hc_mult" in text or "linear_attn" in name)
    return 0.3 * noise + (1 if is_gain or name.endswith("scale") else 0)


def separate_experts(tensors):
    for name in [each for each in tensors if re.search(r"experts\.(gate_up|down)_proj$", each)]:
        stem, kind = name.rsplit(".", 1)
        parts = ["gate_proj", "up_proj"] if kind == "gate_up_proj" else [kind]
        for e, expert in enumerate(tensors.pop(name)):
            for part, weights in zip(parts, expert.chunk(len(parts)), strict=True):
                tensors[f"{stem}.{e}.{part}.weight"] = weights


def as_fp8(weights, block, scale_type):
    """Returns codes and scales. The scales vary more than real ones, so that a wrong one shows."""
    grid = [-(-size // side) for size, side in zip(weights.shape, block, strict=True)]
    scales = (weights.abs().max() / 200 * 2 ** (6 * torch.rand(grid))).to(scale_type)
    each = scales.float().repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
    return (weights / each[: len(weights), : weights.shape[1]]).to(torch.float8_e4m3fn), scales


def random_mxfp4(rows, cols):
    codes = torch.randint(256, (rows, cols // 2), dtype=torch.uint8)
    usual = 127 - round(numpy.log2(4 * cols**0.5))
    scales = torch.randint(usual, usual + 2, (rows, cols // 32), dtype=torch.uint8)
    return codes.view(torch.int8), scales.view(torch.float8_e8m0fnu)


def as_published(kind, text, block, tensors):
    """Renames, divides and quantises the float32 tensors of a model in transformers."""
    deepseek = kind == "deepseek_v4"
    if block:
        separate_experts(tensors)
    out = {}
    for name, tensor in tensors.items():
        for pattern, replacement in DEEPSEEK_NAMES if deepseek else []:
            name = re.sub(pattern, replacement, name)
        stem = name.removesuffix(".weight")
        if "ngram_embedding" in name:
            if block:
                out[f"{stem}.weight_scale"] = TABLE_SCALE
            table = (tensor / TABLE_SCALE).to(torch.float8_e4m3fn) if block else tensor.bfloat16()
            for i, part in enumerate(table.chunk(text["split_ngram_parts"])):
                out[f"{stem}.shard_{i}.weight"] = part
        elif deepseek and ".experts." in name and text["expert_dtype"] == "fp4":
            out[name], out[f"{stem}.scale"] = random_mxfp4(*tensor.shape)
        elif deepseek and (".experts." in name or re.search(FP8_MODULES[kind], name)):
            out[name], out[f"{stem}.scale"] = as_fp8(tensor, block, torch.float8_e8m0fnu)
        elif block and "visual" not in name and re.search(FP8_MODULES[kind], name):
            out[name], out[f"{stem}.weight_scale_inv"] = as_fp8(tensor, block, torch.bfloat16)
        elif not tensor.is_floating_point() or (deepseek and stem == name):
            out[name] = tensor
        else:
            out[name] = tensor.bfloat16()
    return out


def save(folder, config, tensors):
    """An expert's down projection lies in a second file, and the drafter in a third."""
    folder.mkdir(parents=True, exist_ok=True)
    tensors["mtp.norm.weight"] = torch.ones(3).bfloat16()
    numbers = {n: 3 if n.startswith("mtp") else 2 if "down_proj" in n else 1 for n in tensors}
    files = {name: f"model-{number}.safetensors" for name, number in numbers.items()}
    for file in set(files.values()):
        own = {
            name: each.clone().contiguous() for name, each in tensors.items() if files[name] == file
        }
        save_file(own, folder / file, metadata={"format": "pt"})
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(config, indent=1))


def break_ties_by_position(kind):
    """An indexer's scores can tie at zero, and torch.topk follows no rule there."""
    module = sys.modules[f"transformers.models.{kind}.modeling_{kind}"]
    if hasattr(module, "select_topk_indices"):
        select = module.select_topk_indices
        module.select_topk_indices = functools.partial(select, deterministic=True)


@torch.no_grad()
def write_checkpoint(folder, kind, text, block, seed=0):
    torch.manual_seed(seed)
    deepseek = kind == "deepseek_v4"
    config = dict(text) if deepseek else {"text_config": text, "vision_config": TOWER}
    config["tie_word_embeddings"] = False
    auto = (
        transformers.AutoModelForCausalLM if deepseek else transformers.AutoModelForImageTextToText
    )
    model = auto.from_config(
        transformers.AutoConfig.for_model(kind, **json.loads(json.dumps(config)))
    )
    tensors = {name: random_like(name, each, text) for name, each in model.state_dict().items()}
    config["model_type"] = kind
    if block:
        config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": block}
        config["quantization_config"] |= {"scale_fmt": "ue8m0"} if deepseek else {}
    save(folder, config, as_published(kind, text, block, tensors))

    break_ties_by_position(kind)
    model, found = auto.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not found["missing_keys"] and not found["mismatched_keys"], found
    # On a CPU, transformers leaves an FP8 table as it is stored, without its scale.
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding) and module.weight.dtype == torch.float8_e4m3fn:
            module.weight = torch.nn.Parameter(module.weight.float() * TABLE_SCALE.float())
    # The second entry of a 128:1 compressor is the first that is rotated.
    ids = torch.randint(3, text["vocab_size"], (270,)).tolist()
    ids[7] = ids[40] = ids[41] = text["eos_token_id"]
    greedy, logits = continue_greedily(model, ids, 8)
    numpy.save(folder / "expected.npy", logits[::4])
    (folder / "expected.json").write_text(json.dumps({"ids": ids, "greedy": greedy}))


def varied(seed):
    """Returns one of the checkpoints with other sizes and constants."""
    pick = random.Random(seed).choice
    kind, text, block = list(CHECKPOINTS.values())[seed % len(CHECKPOINTS)]
    side = pick([32, 64, 128])
    choices = {"hidden_size": [side, 2 * side], "moe_intermediate_size": [side, 3 * side]}
    choices |= {"rms_norm_eps": [1e-6, 1e-2], "num_experts_per_tok": [1, 3, 6]}
    choices |= {"head_dim": [side], "num_attention_heads": [2, 6, 40]}
    choices |= {
        "linear_key_head_dim": [side // 2, side],
        "linear_value_head_dim": [side // 2, side],
    }
    choices |= {"linear_conv_kernel_dim": [2, 5], "shared_expert_intermediate_size": [side]}
    choices |= {"hc_count": [2, 4], "hc_lowrank": [7, 32], "output_gate_type": ["silu", "sigmoid"]}
    choices |= {"indexer_n_heads": [1, 4, 9], "indexer_head_dim": [side // 4, 40]}
    choices |= {"indexer_budget": [12, 144], "indexer_compress_ratio": [1, 2, 3, 6]}
    choices |= {
        "ple_layer_ids": [[], [1], [1, 2]],
        "ngram_size": [2, 3, 5],
        "heads_per_ngram": [1, 5],
    }
    choices |= {"ple_conv_kernel_size": [2, 3], "split_ngram_parts": [1, 4]}
    choices |= {"q_lora_rank": [side], "o_lora_rank": [side], "o_groups": [1, 2]}
    choices |= {"sliding_window": [2, 128, 200], "qk_rope_head_dim": [4, 16], "index_topk": [1, 40]}
    choices |= {"index_n_heads": [2, 36], "index_head_dim": [side], "hc_mult": [1, 2, 5]}
    choices |= {
        "hc_sinkhorn_iters": [1, 20],
        "swiglu_limit": [0.7, 10.0],
        "num_hash_layers": [0, 3],
    }
    choices |= {"expert_dtype": ["fp4", "fp8"], "scoring_func": ["sqrtsoftplus", "sigmoid"]}
    choices |= {"compress_ratios": [[0, 0, 0, 0], [128, 4, 4, 0], [4, 128, 0, 4]]}
    text = text | {key: pick(values) for key, values in choices.items() if key in text}
    if kind == "qwen4_exp":
        text["norm_topk_prob"] = pick([True, False])
        block = pick([block, None])
    if kind == "deepseek_v4":
        text |= pick(
            [
                {},
                {
                    "compress_rates": dict(
                        compressed_sparse_attention=3, heavily_compressed_attention=50
                    )
                },
            ]
        )
    return kind, text, block and [side, side]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        for seed in range(int(sys.argv[2]), int(sys.argv[3])):
            write_checkpoint(Path(sys.argv[1]) / str(seed), *varied(seed), seed)
    else:
        for name, checkpoint in CHECKPOINTS.items():
            write_checkpoint(OUT / name, *checkpoint)
