"""The chat formats with tools, from a request through the server and back, on random weights."""

import json

import jsonschema
from byte_tokenizer import CHATML, DEEPSEEK, GRANITE, write_byte_tokenizer
from family_case import DATA, FamilyCase
from serving import ServerCase, events, user

PROPERTIES = {"zip": {"type": "string", "maxLength": 5}, "days": {"enum": [2, "2", None]}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["zip", "days"]}
TOOL = {"type": "function", "function": {"name": "tide", "parameters": SCHEMA, "strict": True}}
LOOSE_TOOL = {"type": "function", "function": {"name": "tide", "parameters": SCHEMA}}
XML_CALL = "<tool_call>\n<function=tide>\n<parameter=zip>\n12345\n</parameter>\n"
XML_CALL += "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call><|im_end|>"
DSML_CALL = '\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name="tide">\n'
DSML_CALL += '<｜DSML｜parameter name="zip" string="true">12345</｜DSML｜parameter>\n'
DSML_CALL += '<｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter>\n'
DSML_CALL += "</｜DSML｜invoke>\n</｜DSML｜tool_calls><｜end▁of▁sentence｜>"
LIST_CALL = '<tool_call>[{"name": "tide", "arguments": {"zip": "12345", "days": 2}}]<|end_of_text|>'
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
CHAT = "/v1/chat/completions"


class Tokenizers(FamilyCase):
    def test_ids_are_those_of_the_tokenizers_library(self):
        for folder in DATA / "tokenizer-qwen3.6", DATA / "tokenizer-deepseek-v4":
            expected = json.loads((folder / "expected.json").read_text())
            for cases, flags in (expected["ordinary"], []), (expected["special"], ["--special"]):
                lines = [{"text": text} for text in cases]
                self.assertEqual(self.tokenize(folder, lines, *flags), list(cases.values()))

    def test_ordinary_text_gives_no_marker(self):
        for folder in DATA / "tokenizer-qwen3.6", DATA / "tokenizer-deepseek-v4":
            markers = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
            [ids] = self.tokenize(folder, [{"text": "".join(each["content"] for each in markers)}])
            self.assertEqual([each for each in markers if each["id"] in ids], [])


class Formats(ServerCase):
    def check(self, markers, flags, said, reasoning):
        self.model = self.folder / "tiny"
        self.model.mkdir()
        for path in (DATA / "qwen3_moe").iterdir():
            (self.model / path.name).symlink_to(path)
        config = json.loads((self.model / "config.json").read_text())
        self.replace("config.json", json.dumps(config | {"vision_config": {"depth": 27}}).encode())
        write_byte_tokenizer(self.model, markers)
        self.serve(*flags, script={"High tide?": said})
        self.check_a_free_call(reasoning)
        self.check_forced_answers()
        self.check_an_image_is_refused()

    def check_a_free_call(self, reasoning):
        body = {"messages": user("High tide?"), "tools": [LOOSE_TOOL]}
        [choice] = self.server.json(CHAT, body)["choices"]
        [call] = choice["message"]["tool_calls"]
        self.assertEqual(call["function"]["name"], "tide")
        self.assertEqual(json.loads(call["function"]["arguments"]), {"zip": "12345", "days": 2})
        self.assertEqual(choice["message"].get("reasoning_content") or "", reasoning)
        self.assertFalse(choice["message"]["content"])
        self.assertEqual(choice["finish_reason"], "tool_calls")

        chunks = events(self.server.ask(CHAT, body | {"stream": True}).body)[:-1]
        deltas = [
            each for chunk in chunks for each in chunk["choices"][0]["delta"].get("tool_calls", [])
        ]
        pieces = [each["function"].get("arguments", "") for each in deltas]
        self.assertEqual("".join(pieces), call["function"]["arguments"])
        self.assertGreater(len(pieces), 5)

    def check_forced_answers(self):
        # The model's own end token is an ordinary byte in these vocabularies.
        body = {"messages": user("Hi"), "thinking_budget": 3, "n": 4, "logit_bias": {2: -100}}
        body |= {"temperature": 2, "seed": 1}
        forced = {"tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False}
        for choice in self.server.json(CHAT, body | forced)["choices"]:
            self.assertEqual(choice["finish_reason"], "tool_calls")
            [call] = choice["message"]["tool_calls"]
            jsonschema.validate(json.loads(call["function"]["arguments"]), SCHEMA)
        formatted = {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
        for choice in self.server.json(CHAT, body | formatted)["choices"]:
            jsonschema.validate(json.loads(choice["message"]["content"]), SCHEMA)

    def check_an_image_is_refused(self):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
        response = self.server.ask(CHAT, {"messages": user([image])})
        self.assertEqual(response.status, 400)
        self.assertIn(b"no vision tower that Sluice runs", response.body)

    def test_qwen38(self):
        self.check(CHATML, ["--chat-format", "qwen3.8"], "Hm\n</think>\n\n" + XML_CALL, "Hm")

    def test_qwen3_coder(self):
        self.check(CHATML, ["--chat-format", "qwen3-coder"], XML_CALL, "")

    def test_granite(self):
        self.check(GRANITE, ["--chat-format", "granite-3.1"], LIST_CALL, "")

    def test_deepseek_which_is_known_by_its_tokenizer(self):
        self.check(DEEPSEEK, [], "Hm</think>" + DSML_CALL, "Hm")
        finished = [*user("Hi"), {"role": "assistant", "content": "Hello"}]
        response = self.server.ask(CHAT, {"messages": finished})
        self.assertEqual(response.status, 400)
        self.assertIn(b"no answer can follow", response.body)
