"""What the model writes under a grammar, judged by the jsonschema package."""

import itertools
import json
import os
import random
import re

from batches import BatchCase, chat, completion, favouring
from jsonschema import Draft202012Validator, FormatChecker

COUNT = 20 if os.environ.get("SLUICE_SANITIZED") else 200
NAMES = ["a", "id", "größe", 'q"\\', "", "a b", "名"]
FORMATS = ["date", "uuid", "ipv4", "ipv6"]
PATTERNS = [r"^\d{5}$", r"^(?!a)[a-c]+\W$", r'"\\', r"^\S\b.$"]
END, CLOSE = "258", "260"
# Random weights would otherwise seldom end a string, a number or a list.
BRIEF = favouring('"]}', 9) | favouring(",\\", 6) | {END: 6, CLOSE: 9}


def number(rng):
    least = rng.choice([-1000, -17, -1, 0, 3, 99]) + rng.choice([0, 0, 0.25, 0.1])
    schema = {"type": rng.choice(["integer", "number"])}
    if rng.random() < 0.7:
        schema[rng.choice(["minimum", "exclusiveMinimum"])] = least
    if rng.random() < 0.7:
        schema[rng.choice(["maximum", "exclusiveMaximum"])] = least + rng.choice([2, 10.5, 2000])
    return schema


def scalar(rng):
    least = rng.randrange(3)
    return rng.choice(
        [
            number(rng),
            number(rng),
            {"type": "string", "description": "anything"},
            {"type": "string", "minLength": least, "maxLength": least + rng.randrange(4)},
            {"type": "string", "format": rng.choice(FORMATS)},
            {"type": "string", "pattern": rng.choice(PATTERNS), "maxLength": 6},
            {
                "type": "number",
                "multipleOf": rng.choice([3, 20, 0.25]),
                "maximum": 99,
                "minimum": 0,
            },
            {"allOf": [{"enum": [*NAMES, 4]}, {"minLength": least}], "not": {"const": "id"}},
            {"type": rng.sample(["boolean", "null", "string", "integer"], 2)},
            {"enum": rng.sample([*NAMES, 1, -2.5, None, True, [1], {"k": "\n"}], 3)},
            {"const": rng.choice(NAMES)},
        ]
    )


def record(rng, depth):
    properties = {name: value(rng, depth - 1) for name in rng.sample(NAMES, rng.randint(1, 3))}
    schema = {"type": "object", "properties": properties}
    schema["required"] = [name for name in properties if rng.random() < 0.7]
    if rng.random() < 0.6:
        schema["additionalProperties"] = rng.choice([False, False, scalar(rng)])
    return schema


def value(rng, depth):
    kind = rng.randrange(11) if depth > 0 else None
    least = rng.randrange(3)
    if kind in (0, 1):
        return record(rng, depth)
    if kind == 2:
        return {
            "type": "array",
            "items": value(rng, depth - 1),
            "minItems": least,
            "maxItems": least + 1,
        }
    if kind == 3:
        return {
            "type": "array",
            "prefixItems": [scalar(rng), scalar(rng)],
            "items": False,
            "minItems": least,
        }
    if kind == 4:
        return {"anyOf": [value(rng, depth - 1), scalar(rng)]}
    if kind == 5:
        return {"oneOf": [record(rng, depth), number(rng)]}
    if kind == 8:
        items = {"anyOf": [value(rng, depth - 1), {"enum": [1, 10, "a"]}]}
        return {"items": items, "uniqueItems": True, "minItems": least + 1}
    if kind == 9:
        return {
            "patternProperties": {"^a": scalar(rng)},
            "additionalProperties": scalar(rng),
            "propertyNames": {"pattern": "^[ab]{1,2}$"},
            "minProperties": least + 1,
            "maxProperties": 3,
        }
    return {"$ref": "#/$defs/list"} if kind == 6 else scalar(rng)


def schema_of(seed, top=value):
    rng = random.Random(seed)
    link = {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/list"}]}
    linked = {"type": "object", "properties": {"v": scalar(rng), "n": link}, "required": ["n"]}
    return top(rng, 2) | {"$defs": {"list": linked}}


def pattern_of(rng, depth):
    """The lone surrogates match no text, in either engine."""
    atoms = ["a", "b", "-", "😀", "[ab]", "[a😀-]", r"[\uD800-\uDBFF]", r"[a\uD83D]"]
    kind = rng.randrange(7) if depth > 0 else 0
    if kind == 0:
        return rng.choice(atoms)
    first, second = pattern_of(rng, depth - 1), pattern_of(rng, depth - 1)
    if kind == 1:
        return f"(?:{first}|{second})"
    if kind == 2:
        return f"(?{rng.choice(['=', '!', '<=', '<!'])}{rng.choice(atoms)}){first}"
    if kind == 3:
        return f"(?:{first}){rng.choice(['*', '+', '?', '{2}', '{0,2}'])}"
    return first + second


def refuse(constant):
    raise ValueError(constant)


class Schemas(BatchCase):
    def validate(self, text, schema):
        validator = Draft202012Validator(schema, format_checker=FormatChecker(FORMATS))
        validator.validate(json.loads(text, parse_constant=refuse))

    def test_every_finished_answer_validates(self):
        schemas = [schema_of(seed) for seed in range(COUNT + COUNT // 4)]
        requests = []
        for seed, schema in enumerate(schemas):
            form = {"type": "json_schema", "json_schema": {"strict": True, "schema": schema}}
            fields = {"max_tokens": 150, "ignore_eos": False, "logit_bias": BRIEF, "top_p": 1}
            requests.append(completion(str(seed), [seed], response_format=form, **fields))
        choices = self.choices(*requests, flags=["--no-prefixes"])
        finished = [
            pair
            for pair in zip(choices, schemas, strict=True)
            if pair[0]["finish_reason"] == "stop"
        ]
        self.assertGreaterEqual(len(finished), COUNT)
        for choice, schema in finished:
            self.validate(choice["text"], schema)

    def test_patterns_agree_with_python(self):
        patterns = [f"^{pattern_of(random.Random(seed), 3)}$" for seed in range(COUNT)]
        requests = []
        for seed, pattern in enumerate(patterns):
            schema = {"type": "string", "pattern": pattern, "maxLength": 4}
            form = {"type": "json_schema", "json_schema": {"strict": True, "schema": schema}}
            fields = {"max_tokens": 30, "ignore_eos": False, "top_p": 1, "seed": seed}
            requests.append(completion(str(seed), [seed], response_format=form, **fields))
        texts = ["".join(each) for n in range(5) for each in itertools.product("ab-😀", repeat=n)]
        bodies = self.ask(*requests, flags=["--no-prefixes"])
        for pattern, body in zip(patterns, bodies, strict=True):
            with self.subTest(pattern=pattern):
                if matching := [text for text in texts if re.search(pattern, text)]:
                    self.assertIn(json.loads(body["choices"][0]["text"]), matching)
                else:
                    self.assertIn("no value fits", body["error"]["message"])

    def test_forced_calls_have_arguments_that_validate(self):
        schemas = [schema_of(seed, record) for seed in range(COUNT // 20)]
        requests = []
        for seed, schema in enumerate(schemas):
            tool = {
                "type": "function",
                "function": {"name": "f", "parameters": schema, "strict": True},
            }
            fields = {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False}
            requests.append(chat(str(seed), "Go", max_tokens=2000, logit_bias=BRIEF, **fields))
        for choice, schema in zip(self.choices(*requests), schemas, strict=True):
            self.assertEqual(choice["finish_reason"], "tool_calls")
            [call] = choice["message"]["tool_calls"]
            self.validate(call["function"]["arguments"], schema)

    def test_json_mode_holds_after_the_reasoning(self):
        fields = {
            "reasoning_effort": "low",
            "thinking_token_budget": 5,
            "logit_bias": favouring('"]}', 9),
        }
        [choice] = self.choices(
            chat("a", "Go", max_tokens=500, response_format={"type": "json_object"}, **fields)
        )
        self.assertEqual(choice["finish_reason"], "stop")
        self.validate(choice["message"]["content"], {"type": "object"})
