"""Pulls a model of 270 MB; with SLUICE_LARGE_MODELS, one of 2.7 GB too."""

import json
import os
import unittest

from family_case import DATA, FamilyCase
from harness import read_npy
from public_models import GRANITE, SMOL
from pulling import pulled
from serving import ServerCase, user


def tool(name, description, key):
    parameters = {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


class Public(FamilyCase, ServerCase):
    def check(self, name, *flags):
        model = pulled(name)
        stem = DATA / name.split("/")[1]
        expected = json.loads(stem.with_name(stem.name + ".json").read_text())
        lines = [{"request": {"messages": expected["messages"]}}]
        lines += [{"text": text} for text in expected["texts"]]
        self.assertEqual(
            self.tokenize(model, lines), [expected["ids"], *expected["texts"].values()]
        )

        half = (model / "model.safetensors").stat().st_size // 2
        result, rows = self.logits(
            model, expected["ids"], len(expected["greedy"]), "--memory", half, *flags
        )
        self.assertEqual((result["ids"], result["text"]), (expected["greedy"], expected["text"]))
        self.assert_close(
            [row[::97] for row in rows], read_npy(stem.with_name(stem.name + ".npy"))[1]
        )
        stats = result["stats"]
        self.assertLessEqual(stats["peak_memory_bytes"], half)
        self.assertGreater(stats["decode_spine_bytes"] + stats["decode_expert_bytes"], 0)

    def test_smollm2_matches_transformers_in_half_its_size(self):
        # Its head alone is a fifth of it, and packing that would take as much again.
        self.check(SMOL, "--pack", "off")

    @unittest.skipUnless(os.environ.get("SLUICE_LARGE_MODELS"), "set SLUICE_LARGE_MODELS")
    def test_so_does_granite(self):
        self.check(GRANITE)

    @unittest.skipUnless(os.environ.get("SLUICE_LARGE_MODELS"), "set SLUICE_LARGE_MODELS")
    def test_granite_chooses_a_tool_calls_it_and_uses_the_result(self):
        self.model = pulled(GRANITE)
        server = self.serve()
        tools = [
            tool("get_stock_price", "Get the price of a stock", "ticker"),
            tool("get_weather", "Get the current weather in a city", "city"),
        ]

        def answer(messages, **more):
            body = {"messages": messages, "tools": tools, "temperature": 0, "max_tokens": 60}
            return server.json("/v1/chat/completions", body | more)["choices"][0]

        question = user("What is the weather in Paris?")
        for more in {"tool_choice": "required"}, {"parallel_tool_calls": False}, {}:
            choice = answer(question, **more)
            self.assertEqual(choice["finish_reason"], "tool_calls")
            [call] = choice["message"]["tool_calls"]
            self.assertEqual(call["function"]["name"], "get_weather")
            self.assertEqual(json.loads(call["function"]["arguments"]), {"city": "Paris"})
        result = {"role": "tool", "tool_call_id": call["id"], "content": '{"celsius": 17}'}
        self.assertIn("17", answer([*question, choice["message"], result])["message"]["content"])
