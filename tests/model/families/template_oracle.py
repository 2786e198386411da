"""Compares Sluice's chat prompts with what Jinja renders, on seeded conversations.

Usage: template_oracle.py TEMPLATE.jinja...    (with tests/cli in PYTHONPATH, and SLUICE set)
"""

import json
import random
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from harness import ROOT, command
from jinja2.sandbox import ImmutableSandboxedEnvironment

MARKERS = ["<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>", "<|im_middle|>"]
MARKERS += ["<|im_system|>", "<|im_user|>", "<|im_assistant|>"]
TEXTS = ["", "Hi", " two  words ", "\n\nlines\n", 'é "好" {x}', "<think>\nHm\n</think>\n\nSo"]
TEXTS += ["a</think>b<think>c</think>\n", "<tool_response>\n1\n</tool_response>"]
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"z": "<é>", "a": 1.0}}}


def render(jinja, requests):
    """Renders as transformers' apply_chat_template does."""
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda x, **more: json.dumps(x, ensure_ascii=False, **more)
    environment.globals["strftime_now"] = datetime.now().strftime
    environment.globals.update(add_generation_prompt=True, bos_token="<|endoftext|>")
    template = environment.from_string(jinja)
    return [
        template.render(
            messages=each["messages"], tools=each.get("tools"), **each["chat_template_kwargs"]
        )
        for each in requests
    ]


def conversation(seed, with_tools):
    dice = random.Random(seed)
    roles = ["system", "user", "user", "assistant", "assistant", *["tool"] * 2 * with_tools]
    messages = []
    for _ in range(dice.randint(1, 6)):
        message = {"role": dice.choice(roles), "content": dice.choice(TEXTS)}
        if dice.random() < 0.2:
            message["name"] = "Ann"
        if message["role"] == "assistant" and dice.random() < 0.5:
            message["reasoning_content"] = dice.choice(TEXTS)
        if message["role"] == "assistant" and with_tools:
            call = {"function": {"name": "f", "arguments": {"z": dice.choice(TEXTS), "a": [1, 2]}}}
            message["tool_calls"] = [call] * dice.randrange(3)
        messages.append(message)
    # Granite 3.1's template opens no answer after a system message alone, whereas Sluice does.
    if [message["role"] for message in messages] == ["system"]:
        messages.append({"role": "user", "content": "Hi"})
    options = dice.choice([{}, {"enable_thinking": True}, {"enable_thinking": False}])
    tools = [TOOL] * dice.randrange(3) * with_tools
    return {"messages": messages, "tools": tools, "chat_template_kwargs": options}


def write_byte_tokenizer(folder):
    """Writes a tokenizer with every format's markers and no merges. Returns each id's bytes."""
    tokenizer = json.loads((ROOT / "tests/data/families/tokenizer/tokenizer.json").read_text())
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in visible]
    spellings = {chr(byte): byte for byte in visible} | {
        chr(256 + i): byte for i, byte in enumerate(hidden)
    }
    markers = [token["content"] for token in tokenizer["added_tokens"]] + MARKERS
    tokenizer["model"] |= {"vocab": spellings, "merges": []}
    tokenizer["added_tokens"] = [{"id": 256 + i, "content": m} for i, m in enumerate(markers)]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text('{"bos_token": "<|endoftext|>"}')
    return [bytes([byte]) for byte in range(256)] + [marker.encode() for marker in markers]


def differences(jinja, count=300):
    """Returns the request, Jinja's prompt and ours wherever they differ. Raises if ours fails."""
    requests = [conversation(seed, "<tool_call>" in jinja) for seed in range(count)]
    lines = "\n".join(json.dumps({"request": request}) for request in requests)
    with tempfile.TemporaryDirectory() as folder:
        tokens = write_byte_tokenizer(Path(folder))
        Path(folder, "chat_template.jinja").write_text(jinja)
        tokenize = command("tokenize", folder, "--jsonl")
        # A template may hold the date, so a run that spans midnight is repeated.
        while True:
            day = datetime.now().date()
            result = subprocess.run(tokenize, input=lines, capture_output=True, text=True)
            if result.returncode != 0:
                raise ValueError(result.stderr)
            theirs = render(jinja, requests)
            if day == datetime.now().date():
                break
    ids = [json.loads(line)["ids"] for line in result.stdout.splitlines()]
    ours = [b"".join(tokens[token] for token in each).decode() for each in ids]
    return [case for case in zip(requests, theirs, ours, strict=True) if case[1] != case[2]]


if __name__ == "__main__":
    status = 0
    for path in sys.argv[1:]:
        try:
            found = differences(Path(path).read_text(), 2000)
            print(path, f"differs in {len(found)} prompts, as in {found[0]}" if found else "agrees")
            status |= bool(found)
        except ValueError as refusal:
            print(path, str(refusal).strip())
            status = 1
    sys.exit(status)
