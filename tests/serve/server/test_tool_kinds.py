"""Tools that are not plain functions, and the ways of choosing among tools."""

import json

import openai
from prompts import CHAT, MESSAGES, RESPONSES, PromptCase, with_result
from serving import WEATHER, turn, user

PATCH = '*** Begin\n+say("é")\n'
GRAMMAR = {"syntax": "lark", "definition": "start: /.+/"}
CUSTOM = {"type": "custom", "name": "patch", "format": {"type": "grammar", **GRAMMAR}}
FIND = {"type": "function", "name": "find", "description": "Finds.", "parameters": WEATHER}
NOTES = {"type": "namespace", "name": "mcp__notes", "description": "Notes.", "tools": [FIND]}
NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


def calling(*calls):
    return turn("", calls=calls)


class ToolKinds(PromptCase):
    def client(self, script=None):
        self.serve("--effort", "none", script=script)
        url = f"{self.server.url}/v1"
        return self.enterContext(openai.OpenAI(base_url=url, api_key="none", max_retries=0))

    def test_namespaced_and_custom_calls_come_back_as_such(self):
        calls = ("mcp__notes__find", {"city": "Oslo"}), ("patch", {"input": PATCH})
        script = {
            "start: /.+/": calling(*calls),
            "Short": calling(("find", {})),
            "ok!": turn("Done"),
        }
        api = self.client(script).responses
        fields = {
            "model": "m",
            "input": user("Go"),
            "tools": [NOTES, CUSTOM, {"type": "web_search"}],
        }
        plain = api.create(**fields)
        with api.stream(**fields) as stream:
            deltas = [e.delta for e in stream if e.type == "response.custom_tool_call_input.delta"]
            streamed = stream.get_final_response()
        self.assertEqual("".join(deltas), PATCH)
        for find, patch in plain.output, streamed.output:
            self.assertEqual(
                (find.type, find.namespace, find.name), ("function_call", "mcp__notes", "find")
            )
            self.assertEqual(
                (patch.type, patch.name, patch.input), ("custom_tool_call", "patch", PATCH)
            )
        self.assertRegex(
            " ".join(plain.warnings), r"tools.1. .*not enforced.*tools.2. .*not offered"
        )

        results = [
            {"type": f"{call.type}_output", "call_id": call.call_id, "output": "ok!"}
            for call in plain.output
        ]
        second = api.create(**fields | {"input": fields["input"] + plain.output + results})
        self.assertEqual(second.output_text, "Done")
        kept = second.usage.input_tokens_details.cached_tokens
        self.assertEqual(kept, plain.usage.total_tokens - 1)
        [short] = api.create(model="m", input="Short", tools=[NOTES]).output
        self.assertEqual((short.namespace, short.name), ("mcp__notes", "find"))
        with self.assertRaisesRegex(openai.BadRequestError, "no other tool has"):
            api.create(model="m", input="a", tools=[NOTES, FIND | {"name": "mcp__notes__find"}])

    def test_chat_completions_take_custom_tools_and_the_older_functions(self):
        script = {
            "Patch": calling(("patch", {"input": PATCH})),
            "Find": calling(("find", {"city": "Oslo"})),
        }
        api = self.client(script).chat.completions
        custom = {"name": "patch", "format": {"type": "grammar", "grammar": GRAMMAR}}
        fields = {
            "model": "m",
            "messages": user("Patch"),
            "tools": [{"type": "custom", "custom": custom}],
        }
        message = api.create(**fields).choices[0].message
        self.assertEqual(message.tool_calls[0].custom.input, PATCH)
        pieces = [
            c.custom
            for k in api.create(stream=True, **fields)
            for c in k.choices[0].delta.tool_calls or []
        ]
        self.assertEqual((pieces[0]["name"], "".join(p["input"] for p in pieces)), ("patch", PATCH))
        history = [*user("a"), message.model_dump(), {"role": "tool", "content": "ok"}]
        self.assertIn(
            f'key="input" type="string"<|sep|>{PATCH}', self.prompt_of({"messages": history})
        )

        fields = {"model": "m", "messages": user("Find"), "functions": [{"name": "find"}]}
        choice = api.create(**fields).choices[0]
        self.assertEqual((choice.finish_reason, choice.message.tool_calls), ("function_call", None))
        pieces = [k.choices[0].delta.function_call for k in api.create(stream=True, **fields)]
        arguments = "".join(piece.arguments for piece in pieces if piece)
        self.assertEqual(arguments, choice.message.function_call.arguments)
        self.assertEqual(json.loads(arguments), {"city": "Oslo"})
        history = [*user("a"), choice.message.model_dump()]
        history.append({"role": "function", "name": "find", "content": "snow"})
        self.assertIn('role="tool" tool="find"', self.prompt_of({"messages": history}))

    def test_only_allowed_tools_are_called_on_random_weights(self):
        client = self.client()
        flat = [{"name": name, "parameters": NO_ARGUMENTS, "strict": True} for name in "abcdef"]
        common = {"model": "m", "parallel_tool_calls": False}
        for name in "be":
            allowed = {"mode": "required", "tools": [{"type": "function", "name": name}]}
            [call] = client.responses.create(
                input="Go",
                tools=[{"type": "function", **each} for each in flat],
                tool_choice={"type": "allowed_tools", **allowed},
                **common,
            ).output
            self.assertEqual(call.name, name)
            allowed["tools"] = [{"type": "function", "function": {"name": name}}]
            answer = client.chat.completions.create(
                messages=user("Go"),
                tools=[{"type": "function", "function": each} for each in flat],
                tool_choice={"type": "allowed_tools", "allowed_tools": allowed},
                **common,
            )
            self.assertEqual(answer.choices[0].message.tool_calls[0].function.name, name)

    def test_a_referenced_tool_is_declared_where_it_was_found(self):
        self.serve_cues("Finds.", "Found it")
        tools = [{"name": "f"}, {"name": "find", "description": "Finds.", "defer_loading": True}]
        first = self.post(MESSAGES, {"messages": user("Go"), "tools": tools[:1]})["usage"]
        self.assertEqual(self.text(MESSAGES, {"messages": user("Go"), "tools": tools}), "none")
        reference = {"type": "tool_reference", "tool_name": "find"}
        body = with_result(MESSAGES, [reference, {"type": "text", "text": "Found it"}])
        answer = self.post(MESSAGES, body | {"tools": tools})
        self.assertEqual(answer["content"][0]["text"], "0")
        self.assertEqual(answer["usage"]["cache_read_input_tokens"], first["input_tokens"])
        hosted = {"type": "tool_search_tool_regex_20251119", "name": "search"}
        self.assertEqual(
            self.text(MESSAGES, {"messages": user("Go"), "tools": [*tools, hosted]}), "0"
        )

    def test_the_client_searches_for_tools(self):
        script = {
            "Go": calling(("tool_search", {"q": "notes"})),
            "Finds.": calling(("mcp__notes__find", {})),
        }
        api = self.client(script).responses
        deferred = NOTES | {"tools": [FIND | {"defer_loading": True}]}
        tools = [{"type": "tool_search", "execution": "client"}, deferred]
        [search] = api.create(model="m", input="Go", tools=tools).output
        self.assertEqual((search.type, search.arguments), ("tool_search_call", {"q": "notes"}))
        found = {"type": "tool_search_output", "call_id": search.call_id, "tools": [deferred]}
        for offered in tools, tools[:1]:
            [call] = api.create(model="m", input=[*user("Go"), search, found], tools=offered).output
            self.assertEqual((call.namespace, call.name), ("mcp__notes", "find"))

    def test_the_conversation_redefines_and_removes_tools(self):
        self.serve("--effort", "none", script={"Newer.": turn("seen")})
        tools = [{"name": name, "input_schema": NO_ARGUMENTS, "strict": True} for name in "abc"]

        def body(*changes, **more):
            messages = [*user("Go"), {"role": "system", "content": list(changes)}]
            return {"messages": messages, "tools": tools, **more}

        newer = {
            "type": "tool_addition",
            "tool": {"definition": {"name": "a", "description": "Newer."}},
        }
        self.assertEqual(self.text(MESSAGES, body(newer)), "seen")
        for kept in "abc":
            gone = [{"type": "tool_removal", "tool": {"name": n}} for n in "abc" if n != kept]
            choice = {"type": "any", "disable_parallel_tool_use": True}
            [call] = self.post(MESSAGES, body(*gone, tool_choice=choice))["content"]
            self.assertEqual(call["name"], kept)
        self.post(MESSAGES, body(*gone, tool_choice={"type": "tool", "name": "a"}), 400)

    def test_a_hosted_tool_is_refused_where_the_answer_depends_on_it(self):
        self.serve_cues()
        search = {"type": "web_search"}
        self.post(RESPONSES, {"input": "a", "tools": [search]}, 400)
        self.post(RESPONSES, {"input": "a", "tools": [search, FIND], "tool_choice": search}, 400)
        self.post(
            RESPONSES, {"input": "a", "tools": [search, {"type": "mcp"}], "tool_choice": "none"}
        )
        self.assertIn("warnings", self.post(CHAT, {"messages": user("a"), "tools": [search, FIND]}))
