"""Writes a tokenizer.json with a chat format's markers and no merges, for any tiny model."""

import json

CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"]
CHATML += ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
GRANITE = ["<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>", "<|tool_call|>"]
KIMI_LINEAR = ["<|im_system|>", "<|im_user|>", "<|im_assistant|>", "<|im_middle|>"]
DEEPSEEK = ["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"]
DEEPSEEK += ["<think>", "</think>", "｜DSML｜"]


def write_byte_tokenizer(folder, markers):
    """Each byte is its own id, and `markers` follow. Returns a function that decodes ids."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in visible]
    spellings = {chr(byte): byte for byte in visible}
    spellings |= {chr(256 + i): byte for i, byte in enumerate(hidden)}
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": spellings, "merges": []},
        "added_tokens": [{"id": 256 + i, "content": name} for i, name in enumerate(markers)],
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": markers[0]}))
    tokens = [bytes([byte]) for byte in range(256)] + [name.encode() for name in markers]
    return lambda ids: b"".join(tokens[each] for each in ids).decode()
