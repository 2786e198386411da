"""The demo model's sizes, and its config.json."""

from typing import Any

RANKS, VOCABULARY = 3840, 4096
BOS, END, PAD = RANKS, RANKS + 2, VOCABULARY - 1
FIRST_NAMES = ["[BOS]", "[EOS]", "<|end_of_msg|>", "<|open|>", "<|close|>", "<|sep|>"]
SPECIAL_TOKENS = {**dict(enumerate(FIRST_NAMES, RANKS)), PAD - 1: "[UNK]", PAD: "[PAD]"}
ROW = 512  # Positions of a training text.

HIDDEN, LAYERS, RESIDUAL_BLOCK, DENSE_WIDTH = 192, 8, 3, 512
MLA_LAYERS = (3, 7)
KDA_HEADS, KDA_DIM, TAPS, DECAY_BOUND = 3, 64, 4, -5.0
MLA_HEADS, Q_RANK, KV_RANK, NOPE_DIM, ROPE_DIM, VALUE_DIM = 4, 96, 64, 32, 32, 32
EXPERTS, TOP_K, LATENT, EXPERT_WIDTH, SHARED_EXPERTS = 48, 4, 128, 64, 2
GATE_CAP, UP_CAP, EPSILON = 4.0, 25.0, 1e-5


def config() -> dict[str, Any]:
    text = {
        "model_type": "kimi_linear",
        "vocab_size": VOCABULARY,
        "hidden_size": HIDDEN,
        "num_hidden_layers": LAYERS,
        "attn_res_block_size": RESIDUAL_BLOCK,
        "intermediate_size": DENSE_WIDTH,
        "first_k_dense_replace": 1,
        "max_position_embeddings": 32768,
        "rms_norm_eps": EPSILON,
        "hidden_act": "situ",
        "activation_situ_beta": GATE_CAP,
        "activation_situ_linear_beta": UP_CAP,
        "linear_attn_config": {
            "kda_layers": [i + 1 for i in range(LAYERS) if i not in MLA_LAYERS],
            "full_attn_layers": [i + 1 for i in MLA_LAYERS],
            "num_heads": KDA_HEADS,
            "head_dim": KDA_DIM,
            "short_conv_kernel_size": TAPS,
            "gate_lower_bound": DECAY_BOUND,
            "use_full_rank_gate": True,
        },
        "num_attention_heads": MLA_HEADS,
        "num_key_value_heads": MLA_HEADS,
        "q_lora_rank": Q_RANK,
        "kv_lora_rank": KV_RANK,
        "qk_nope_head_dim": NOPE_DIM,
        "qk_rope_head_dim": ROPE_DIM,
        "v_head_dim": VALUE_DIM,
        "mla_use_nope": True,
        "mla_use_output_gate": True,
        "num_experts": EXPERTS,
        "num_experts_per_token": TOP_K,
        "routed_expert_hidden_size": LATENT,
        "latent_moe_use_norm": True,
        "moe_intermediate_size": EXPERT_WIDTH,
        "num_shared_experts": SHARED_EXPERTS,
        "moe_router_activation_func": "sigmoid",
        "moe_renormalize": True,
        "routed_scaling_factor": 1.0,
        "tie_word_embeddings": False,
        "quantization_config": {
            "quant_method": "compressed-tensors",
            "format": "mxfp4-pack-quantized",
        },
    }
    tokens = {"bos_token_id": BOS, "eos_token_id": END, "pad_token_id": PAD}
    return {"model_type": "kimi_k3", **tokens, "text_config": text}
