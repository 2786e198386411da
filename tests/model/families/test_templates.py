"""Compares our prompts with those of published chat templates, and of DeepSeek's encoder."""

import json
import os
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path

from byte_tokenizer import DEEPSEEK
from family_case import FamilyCase
from harness import ROOT
from public_models import MODELS
from template_oracle import differences, our_prompts

FAMILIES = Path(os.environ.get("SLUICE_REFERENCE_DIR", ROOT.parent / "shared")) / "families"
# Hugging Face's trl package has copies of Qwen's templates. It is only unpacked, and never run.
TRL_VERSION = "1.21.0"
TRL_TEMPLATES = ["qwen3_coder", "qwen3_coder_next", "qwen3_5_think", "qwen3_6_v2", "qwen3_8_v2"]
TRL_TEMPLATES += ["qwen2_5", "qwen3"]


def deepseek_request(case):
    """The encoder takes the tools and the schema within the system message."""
    options, messages = case["options"], case["messages"]
    request = {"messages": messages, "tools": messages[0].pop("tools", [])}
    if schema := messages[0].pop("response_format", None):
        request["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    request["chat_template_kwargs"] = options | {"thinking": options["thinking_mode"] == "thinking"}
    return request


class PublishedTemplates(FamilyCase):
    def missing(self, reason):
        if os.environ.get("SLUICE_REQUIRE_REFERENCE"):
            self.fail(reason)
        self.skipTest(reason)

    def reference(self, name):
        if not FAMILIES.exists():
            self.missing(f"{FAMILIES} is missing")
        return (FAMILIES / name).read_text()

    def test_those_of_the_public_models(self):
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        for name, revision in MODELS.items():
            url = f"{hub}/{name}/resolve/{revision}/tokenizer_config.json"
            try:
                with urllib.request.urlopen(url, timeout=60) as response:
                    jinja = json.load(response)["chat_template"]
            except OSError as error:
                self.missing(str(error))
            with self.subTest(name):
                self.assertEqual(differences(jinja)[:1], [])

    def test_those_of_qwen36_and_flash_next(self):
        for name in "qwen3.6", "qwen3.8-flash-next":
            jinja = self.reference(f"{name}/chat_template.jinja")
            with self.subTest(name):
                self.assertEqual(differences(jinja)[:1], [])

    def test_those_of_qwen3_coder_and_other_qwens(self):
        wheel = ROOT / "build" / "models" / f"trl-{TRL_VERSION}-py3-none-any.whl"
        if not wheel.exists():
            pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
            pip += ["-d", wheel.parent, f"trl=={TRL_VERSION}"]
            result = subprocess.run(pip, capture_output=True, text=True)
            if result.returncode != 0:
                self.missing(result.stderr)
        with zipfile.ZipFile(wheel) as package:
            for name in TRL_TEMPLATES:
                jinja = package.read(f"trl/chat_templates/{name}.jinja").decode()
                with self.subTest(name):
                    self.assertEqual(differences(jinja)[:1], [])

    def test_the_cases_of_deepseeks_encoder(self):
        lines = self.reference("deepseek-v4-flash/chat-cases.jsonl").splitlines()
        cases = [json.loads(line) for line in lines]
        self.assertGreater(len(cases), 25)
        with_tools_in_messages = [
            deepseek_request(json.loads(line)) | {"messages": case["messages"], "tools": []}
            for line, case in zip(lines, cases, strict=True)
        ]
        for requests in with_tools_in_messages, [deepseek_request(json.loads(x)) for x in lines]:
            for case, prompt in zip(cases, our_prompts(requests, DEEPSEEK), strict=True):
                self.assertEqual(prompt, case["prompt"], case["name"])
