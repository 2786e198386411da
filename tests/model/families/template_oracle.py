"""Compares Sluice's chat prompts with what Jinja renders, on seeded conversations.

Usage: template_oracle.py TEMPLATE.jinja...    (with tests/cli in PYTHONPATH, and SLUICE set)
"""

import copy
import json
import random
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from byte_tokenizer import CHATML, GRANITE, KIMI_LINEAR, write_byte_tokenizer
from harness import command
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.sandbox import ImmutableSandboxedEnvironment

TEXTS = ["", "Hi", " two  words ", "\n\nlines\n", 'é "好" {x}', "<think>\nHm\n</think>\n\nSo"]
TEXTS += ["a</think>b<think>c</think>\n", "<tool_response>\n1\n</tool_response>"]
TEXTS += ["\u3000\x1c\xa0wide\u200b\u2028\x85", " <think> Hm </think> \n", " \t"]
VALUES = [*TEXTS, True, False, None, 0, -7, 1.0, 2.5e-7, [], {}, [1, "é", None], {"b": {"a": True}}]
PROPERTIES = [
    {},
    True,
    {"type": "string", "description": " A <b>name</b>.\n", "enum": ["é", "it's"]},
    {"description": "", "type": ["integer", "null"], "default": None, "minimum": 1e20},
    {"type": "array", "items": {"type": "object", "properties": {}}, "uniqueItems": False},
    {"name": "x", "type": {"it's": ['"', "'\"\\\n\x01"]}, "description": None, "title": "T"},
]


class Refused(Exception):
    """The template raised an error of its own."""


class Generation(Extension):
    """The tag with which transformers marks the assistant's text. It adds nothing to a prompt."""

    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def raise_exception(message):
    raise Refused(message)


def for_granite(messages, jinja):
    """Granite's templates ignore tool_calls, so a caller has to put them in the content."""
    is_30 = "available_tools" in jinja
    messages = copy.deepcopy(messages)
    for message in messages:
        if calls := [call["function"] for call in message.get("tool_calls", [])]:
            message["content"] += "<|tool_call|>" if is_30 else "<tool_call>"
            message["content"] += json.dumps(calls, ensure_ascii=False)
        if message["role"] == "tool" and is_30:
            message["role"] = "tool_response"
    return messages


def renderer(jinja):
    """Returns a function that renders a request as transformers' apply_chat_template does."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation]
    )
    environment.filters["tojson"] = lambda x, **more: json.dumps(x, ensure_ascii=False, **more)
    environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    environment.globals.update(
        add_generation_prompt=True, bos_token=CHATML[0], raise_exception=raise_exception
    )
    template = environment.from_string(jinja)

    def render(request):
        messages = request["messages"]
        return template.render(
            messages=for_granite(messages, jinja) if GRANITE[0] in jinja else messages,
            tools=request["tools"],
            **request["chat_template_kwargs"],
        )

    return render


def some_of(dice, options):
    return dict(dice.sample(sorted(options.items()), dice.randint(0, len(options))))


def tool(dice):
    properties = some_of(dice, {key: dice.choice(PROPERTIES) for key in ["z", "a", "é b"]})
    parameters = {"type": "object", "properties": properties, "required": [*properties][:1]}
    parameters["additionalProperties"] = False
    function = {"description": dice.choice(TEXTS), "parameters": some_of(dice, parameters)}
    function = some_of(dice, function | {"strict": False})
    return {"type": "function", "function": {"name": dice.choice("fg"), **function}}


def call(dice):
    arguments = some_of(dice, {key: dice.choice(VALUES) for key in ["z", "a", "é b"]})
    return {"function": {"name": dice.choice("fg"), "arguments": arguments}}


def conversation(seed, with_tools):
    dice = random.Random(seed)
    roles = ["system", "user", "user", "assistant", "assistant", *["tool"] * 2 * with_tools]
    messages = []
    for _ in range(dice.randint(1, 7)):
        role = "system" if not messages and dice.random() < 0.3 else dice.choice(roles)
        message = {"role": role, "content": dice.choice(TEXTS)}
        if dice.random() < 0.2:
            message["name"] = "Ann"
        if role == "assistant" and dice.random() < 0.5:
            message["reasoning_content"] = dice.choice(TEXTS)
        if role == "assistant" and with_tools:
            message["tool_calls"] = [call(dice) for _ in range(dice.randrange(3))]
        messages.append(message)
    # Granite 3.1's template opens no answer after a system message alone, whereas Sluice does.
    if [message["role"] for message in messages] == ["system"]:
        messages.append({"role": "user", "content": "Hi"})
    options = {key: dice.random() < 0.6 for key in ["enable_thinking", "preserve_thinking"]}
    options["reasoning_effort"] = dice.choice(["low", "medium", "xhigh"])
    tools = [tool(dice) for _ in range(dice.randrange(4) * with_tools)]
    return {"messages": messages, "tools": tools, "chat_template_kwargs": some_of(dice, options)}


def rendered_conversations(jinja, count):
    """Returns requests that the template accepts, with their prompts. If it has tools, `count` of
    the requests declare some."""
    render, cases = renderer(jinja), []
    with_tools = "tool_call" in jinja
    for seed in range(100 * count):
        request = conversation(seed, with_tools)
        try:
            cases.append((request, render(request)))
        except Refused:
            continue
        count -= bool(request["tools"]) == with_tools
        if count == 0:
            return cases
    raise ValueError("the template refuses nearly every conversation")


def our_prompts(requests, markers, jinja=""):
    """Raises ValueError if Sluice refuses the template or a request."""
    lines = "\n".join(json.dumps({"request": request}) for request in requests)
    with tempfile.TemporaryDirectory() as folder:
        decode = write_byte_tokenizer(Path(folder), markers)
        Path(folder, "chat_template.jinja").write_text(jinja)
        tokenize = command("tokenize", folder, "--jsonl")
        result = subprocess.run(tokenize, input=lines, capture_output=True, text=True)
    if result.returncode != 0:
        raise ValueError(result.stderr)
    return [decode(json.loads(line)["ids"]) for line in result.stdout.splitlines()]


def differences(jinja, count=500):
    """Returns the request, Jinja's prompt and ours wherever they differ. Raises if ours fails."""
    # A template may hold the date, so a run that spans midnight is repeated.
    while True:
        day = datetime.now().date()
        requests, theirs = zip(*rendered_conversations(jinja, count), strict=True)
        ours = our_prompts(requests, CHATML + GRANITE + KIMI_LINEAR, jinja)
        if day == datetime.now().date():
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
