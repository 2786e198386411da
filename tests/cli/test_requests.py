import json
import math

from batches import BatchCase, chat, completion, favouring
from harness import GOLDEN, TINY, golden_floats, ids

LETTERS = favouring("abcdefgh", 30)
DRAFTER = TINY.parent / "k3-tiny-dspark"


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


class Turns(BatchCase):
    SYSTEM = message("system", "Answer in letters. " * 3)

    def turn(self, messages, **fields):
        """The answer, the prompt's text that was not computed, and the text that was."""
        fields = {"reasoning_effort": "low", "thinking_token_budget": 4, "max_tokens": 200} | fields
        form = {"type": "json_schema", "json_schema": {"schema": {"enum": ["one", "two"]}}}
        fields.setdefault("response_format", form if fields.pop("noted", False) else None)
        [body] = self.ask(chat("a", [self.SYSTEM, *messages], logit_bias=LETTERS, **fields))
        kept = body["usage"]["prompt_tokens_details"]["cached_tokens"]
        self.computed = bytes(id for id in body["prompt_token_ids"][kept:] if id < 256).decode()
        return body["choices"][0]["message"]

    def assert_computed_from(self, start):
        self.assertEqual(self.computed[: len(start)], start)

    def test_a_later_turn_computes_only_what_is_new(self):
        first = [message("user", "First question")]
        answer = self.turn(first, max_tokens=30)
        self.turn([message("user", "Another conversation")], max_tokens=1)
        self.assert_computed_from('message role="user"Another')

        self.turn([*first, answer, message("user", "Second")], max_tokens=1)
        self.assert_computed_from(
            answer["content"][-1] + 'responsemessagemessage role="user"Second'
        )
        self.turn([*first, answer, message("user", "Edited")], max_tokens=1)
        self.assert_computed_from('message role="user"Edited')
        self.turn(
            [*first, message("assistant", answer["content"]), message("user", "?")], max_tokens=1
        )
        self.assert_computed_from("thinkresponse" + answer["content"])

    def test_also_when_the_notes_after_the_history_are_gone(self):
        first = [message("user", "First question")]
        answer = self.turn(first, noted=True)
        self.turn([*first, answer, message("user", "Second")], max_tokens=1)
        self.assert_computed_from('message role="assistant"')


class Fields(BatchCase):
    def test_a_request_is_answered_as_run_answers_it_whatever_drafts(self):
        fields = {"seed": 7, "temperature": 1.5, "top_k": 50, "min_p": 0.01, "presence_penalty": 1}
        fields |= {"frequency_penalty": 0.5, "repetition_penalty": 1.2, "top_p": 0.9}
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in fields.items()]
        [choice] = self.choices(
            completion("a", [5, 6, 5], max_tokens=24, logit_bias={"9": 3}, **fields)
        )
        for draft in ["off", "copy", DRAFTER]:
            args = [*flags, "--logit-bias", "9=3", "-n", 24, "--ignore-eos", "--draft", draft]
            self.assertEqual(
                self.run_json(self.model, "--ids", "5,6,5", *args)["ids"], choice["token_ids"]
            )

    def test_choices_have_the_next_seeds_and_flags_are_defaults(self):
        both, second = self.ask(
            completion("a", [1], n=2, seed=4), completion("b", [1]), flags=["--seed", 5]
        )
        self.assertEqual(both["choices"][1], second["choices"][0] | {"index": 1})
        self.assertNotEqual(both["choices"][0]["token_ids"], both["choices"][1]["token_ids"])
        self.assertEqual(
            (both["usage"]["prompt_tokens"], both["usage"]["completion_tokens"]), (1, 12)
        )

    def test_a_stop_string_ends_the_content_but_not_the_reasoning(self):
        fields = {"seed": 1, "max_tokens": 60, "logit_bias": LETTERS}
        fields |= {"reasoning_effort": "low", "thinking_token_budget": 20}
        [whole] = self.choices(chat("a", "Hi", **fields))
        reasoning, content = whole["message"]["reasoning_content"], whole["message"]["content"]
        self.assertEqual(len(reasoning), 20)
        [cut] = self.choices(chat("a", "Hi", stop=[reasoning[:12], content[8:13]], **fields))
        self.assertEqual(
            cut["message"], whole["message"] | {"content": content[: content.index(content[8:13])]}
        )
        self.assertEqual((whole["finish_reason"], cut["finish_reason"]), ("length", "stop"))

    def test_json_that_a_stop_cuts_is_not_called_finished(self):
        form = {"type": "json_schema", "json_schema": {"schema": {"const": [1, 2]}}}
        stops = [{"stop": ","}, {"stop_token_ids": [ord(",")]}, {"stop": "never"}]
        requests = [chat(str(s), "Hi", max_tokens=99, response_format=form, **s) for s in stops]
        reasons = [choice["finish_reason"] for choice in self.choices(*requests)]
        self.assertEqual(reasons, ["length", "length", "stop"])

    def test_only_a_strict_tool_is_refused_for_its_schema(self):
        def ask(parameters, strict):
            function = {"name": "f", "parameters": parameters, "strict": strict}
            tools = [{"type": "function", "function": function}]
            return chat(f"{parameters} {strict}", "Hi", tools=tools, tool_choice="required")

        never = {"properties": {"a": {"type": "integer", "enum": ["1"]}}, "required": ["a"]}
        odd = [never, {"properties": {}, "required": 1}, {"properties": []}]
        self.choices(*(ask(each, False) for each in odd))
        for body in self.ask(*(ask(each, True) for each in odd)):
            self.assertIn('tool "f": parameters', body["error"]["message"])

    def test_log_probabilities_are_those_of_the_reference_logits(self):
        prompt, logits = GOLDEN[1]["tokens"], golden_floats("p1.logits")
        request = completion("a", prompt, temperature=0, max_tokens=1, echo=True, logprobs=2)
        scored, only = self.choices(
            request, completion("b", prompt, max_tokens=0, echo=True, logprobs=0)
        )
        found = scored["logprobs"]["token_logprobs"]
        self.assertEqual((found[0], len(found)), (None, len(prompt) + 1))
        self.assertEqual(only["logprobs"]["token_logprobs"], found[:-1])
        for position, token in enumerate(prompt[1:] + scored["token_ids"]):
            row = logits[512 * position : 512 * (position + 1)]
            total = math.log(sum(map(math.exp, row)))
            self.assertAlmostEqual(found[position + 1], row[token] - total, delta=1e-3)
            likeliest = list(scored["logprobs"]["top_logprobs"][position + 1].values())
            self.assertAlmostEqual(likeliest[1], sorted(row)[-2] - total, delta=1e-3)
        run = self.run_json(
            self.model, "--ids", ids(prompt), "-n", 1, "--temperature", 0, "--logprobs", 1
        )
        self.assertEqual(run["logprobs"][0]["logprob"], found[-1])

    def test_what_cannot_be_honoured_is_refused_by_name(self):
        tool = {"type": "function", "function": {"name": "f"}}
        schema = {
            "type": "json_schema",
            "json_schema": {"schema": {"type": "string", "pattern": r"(a)\1"}, "strict": True},
        }
        cases = [
            ("temperature", {"temperature": -1}),
            ("max_tokens", {"max_tokens": 1.5}),
            ("logit_bias", {"logit_bias": {"x": 1}}),
            ("top_logprobs", {"logprobs": True, "top_logprobs": 21}),
            ("stop[0]", {"stop": [1]}),
            ("n must", {"n": 0}),
            ("functions", {"functions": [{"name": "g"}], "tools": [tool]}),
            ("prompt_logprobs", {"prompt_logprobs": 0}),
            ("tool_choice", {"tool_choice": "sometimes"}),
            ("no tools", {"tool_choice": "required"}),
            ("tools[1].function.name", {"tools": [tool, tool]}),
            ("response_format.type", {"response_format": {"type": "xml"}}),
            ("pattern", {"response_format": schema}),
        ]
        bodies = self.ask(*(chat(name, "Hi", **fields) for name, fields in cases))
        for (name, _), body in zip(cases, bodies, strict=True):
            self.assertIn(name, body["error"]["message"])

    def test_run_takes_a_schema_and_forced_tokens_go_as_drafts(self):
        value = "a long constant, which needs no pass for each of its tokens"
        path = self.folder / "schema.json"
        path.write_text(json.dumps({"const": value}), encoding="utf-16")
        result = self.run_json(self.model, "Hi", "--effort", "none", "--json-schema", path)
        self.assertEqual((json.loads(result["text"]), result["finish_reason"]), (value, "stop"))
        self.assertLess(result["stats"]["decode_passes"], len(result["ids"]) / 2)

    def test_the_drafter_is_found_within_the_model_and_checked(self):
        (self.model / "dspark").mkdir()
        self.assert_fails(["run", self.model, "--ids", "1"], 1, "dspark", "config.json")
        self.run_json(self.model, "--ids", "1", "-n", 1, "--draft", "copy")
        self.assert_fails(["run", self.model, "--ids", "1", "--draft", TINY], 2, TINY)
