"""Whatever a client has put into its history, the conversation goes on."""

import json

from pictures import encoded, png, png_of
from prompts import CHAT, MESSAGES, RESPONSES, PromptCase, with_result
from serving import events, user

PDF = b"%PDF-1.4 ..."
GIF = bytes.fromhex(
    "474946383961 0100 0100 800000 ff0000 000000 2c 0000000001000100 00 02024401003b"
)


def file_part(route, data, kind="file"):
    url = "data:application/octet-stream;base64," + encoded(data)
    if route == MESSAGES:
        source = {"type": "base64", "data": encoded(data)}
        return {"type": "document" if kind == "file" else "image", "source": source}
    if route == RESPONSES:
        return {"type": f"input_{kind}", "file_data" if kind == "file" else "image_url": url}
    if kind == "file":
        return {"type": "file", "file": {"file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def note(what):
    return f"[{what} was sent here, but you cannot read it.]"


class History(PromptCase):
    def test_what_a_tool_returns_is_read_or_becomes_a_note(self):
        cues = [note("A PDF"), note("An image"), note("A file"), "image 1x1", "plain words"]
        self.serve_cues(*cues, note('Content of the type "hologram"'))
        for route in CHAT, RESPONSES, MESSAGES:
            for part, cue, warning in [
                (file_part(route, PDF), 0, "is a PDF"),
                (file_part(route, png(9, 9)[:-20], "image"), 1, "is cut off"),
                (file_part(route, png_of(50, 50, [bytes(150)]), "image"), 1, "cannot be decoded"),
                (file_part(route, b"PK\3\4\0\0"), 2, "is not a PNG"),
                (file_part(route, GIF, "image"), 3, None),
                (file_part(route, GIF), 3, None),
                (file_part(route, b"plain words"), 4, None),
                ({"type": "hologram"}, 5, 'the type "hologram"'),
            ]:
                with self.subTest(route, part=part):
                    body = with_result(route, [part])
                    self.assertEqual(self.text(route, body), str(cue))
                    warnings = self.post(route, body).get("warnings")
                    self.assertIn(warning, warnings[0]) if warning else self.assertIsNone(warnings)

    def test_a_blind_model_gets_a_note_for_an_image(self):
        config = json.loads((self.model / "config.json").read_text())
        del config["vision_config"]
        self.replace("config.json", json.dumps(config).encode())
        self.serve_cues(note("An image"))
        for route in CHAT, RESPONSES, MESSAGES:
            self.assertEqual(self.text(route, with_result(route, [file_part(route, GIF)])), "0")
        refusal = self.post(CHAT, {"messages": user([file_part(CHAT, GIF)])}, 400)
        self.assertIn("images cannot be read", refusal["error"]["message"])

    def test_only_a_direct_question_about_an_unreadable_part_is_refused(self):
        self.serve_cues(note("A PDF"))
        for route, key in (CHAT, "messages"), (RESPONSES, "input"), (MESSAGES, "messages"):
            question = user([file_part(route, PDF)])
            refusal = self.post(route, {key: question}, 400)
            self.assertIn("is a PDF", refusal["error"]["message"])
            later = [*question, {"role": "assistant", "content": "Hm."}, *user("Go on.")]
            self.assertEqual(self.text(route, {key: later}), "0")
            self.assertEqual(self.text(route, {key: question, "tools": [{"name": "f"}]}), "0")

    def test_a_refused_message_that_the_client_keeps_does_no_harm(self):
        self.serve_cues(note("A PDF"))
        question = user([file_part(MESSAGES, PDF)])
        self.assertEqual(self.text(MESSAGES, {"messages": question + user("Never mind.")}), "0")
        self.post(f"{MESSAGES}/count_tokens", {"messages": question})

    def test_a_large_damaged_image_fails_only_one_request(self):
        self.serve_cues(note("An image"))
        body = with_result(CHAT, [file_part(CHAT, png_of(60000, 300, [bytes(150)]), "image")])
        self.assertIn("cannot be decoded", self.post(CHAT, body, 400)["error"]["message"])
        self.assertEqual(self.text(CHAT, body), "0")

    def test_a_history_that_only_another_server_has_is_refused(self):
        self.serve()
        for name, value in ("thread", {"type": "continue"}), ("compaction", {"type": "summarize"}):
            refusal = self.post(MESSAGES, {"messages": user("a"), name: value}, 400)
            self.assertIn(name, refusal["error"]["message"])

    def test_files_stand_apart_and_results_keep_their_tools_names(self):
        self.serve()
        parts = [{"text": "one"}, {"text": "two"}, file_part(CHAT, b"body"), {"text": "why"}]
        self.assertIn("onetwo\n\nbody\n\nwhy", self.prompt_of({"messages": user(parts)}))
        *start, result = with_result(CHAT, "own")["messages"]
        orphan = {"role": "tool", "tool_call_id": "0", "content": "late"}
        prompt = self.prompt_of({"messages": [*start, orphan, result]})
        self.assertRegex(prompt, 'tool="unknown"[^<]*<.sep.>late.*tool="f"[^<]*<.sep.>own')
        self.assertIn('role="tool" tool="f"', self.prompt_of({"messages": [*start, orphan]}))

    def test_a_system_message_may_be_for_one_turn_or_only_set_the_effort(self):
        self.serve_cues("Just now")
        once = {"role": "system", "content": "Just now", "clear_at": "next_user_message"}
        messages = [*user("a"), once, {"role": "system", "output_config": {"effort": "low"}}]
        self.assertEqual(self.text(MESSAGES, {"messages": messages}), "0")
        messages += [{"role": "assistant", "content": "b"}, *user("c")]
        self.assertEqual(self.text(MESSAGES, {"messages": messages}), "none")

    def test_marked_tools_are_computed_once(self):
        self.serve()
        tool = {"name": "f", "description": "Long. " * 50, "cache_control": {"type": "ephemeral"}}
        for system in "One", "Two":
            body = {"tools": [tool], "system": system, "messages": user("a"), "max_tokens": 1}
            cached = self.post(MESSAGES, body)["usage"]["cache_read_input_tokens"]
        self.assertGreater(cached, len(tool["description"]))

    def test_a_stream_has_the_warnings_too(self):
        self.serve_cues()
        for route, holder in (CHAT, None), (RESPONSES, "response"), (MESSAGES, "message"):
            body = with_result(route, [file_part(route, PDF)]) | {"stream": True}
            first = events(self.server.ask(route, body).body)[0]
            self.assertIn("is a PDF", first.get(holder, first)["warnings"][0])

    def test_blocks_keep_their_meaning(self):
        def text(words):
            return {"type": "text", "text": words}

        document = {"type": "document", "title": "T", "context": "C"}
        found = {"type": "search_result", "title": "T", "source": "S", "content": [text("Found")]}
        failed = with_result(MESSAGES, "no")
        failed["messages"][2]["content"][0]["status"] = "failed"
        searched = {"role": "assistant", "content": [{"type": "server_tool_use", "id": "1"}]}
        cases = {
            "One.\n\nTwo.": {"system": [text("One."), text("Two.")], "messages": user("a")},
            "Three.\n\nFour. Five.": {
                "messages": user("Three.") + user([text("Four."), text(" Five.")])
            },
            "Title: T\nContext: C\n\nBody": {
                "messages": user([document | {"source": {"type": "text", "data": "Body"}}])
            },
            "Title: T\nContext: C\n\nParts": {
                "messages": user([document | {"source": {"type": "content", "content": "Parts"}}])
            },
            "Title: T\nSource: S\n\nFound": with_result(MESSAGES, [found]),
            "Error: no": failed,
            '"server_tool_use" was sent here': {"messages": [*user("a"), searched, *user("b")]},
        }
        self.serve_cues(*cases, '"web_search_call" was sent here', 'tool="unknown"')
        for number, (cue, body) in enumerate(cases.items()):
            self.assertEqual(self.text(MESSAGES, body), str(number), cue)
        items = [*user("a"), {"type": "web_search_call", "id": "1"}, *user("b")]
        self.assertEqual(self.text(RESPONSES, {"input": items}), str(len(cases)))
        orphan = with_result(CHAT, "late")["messages"][2:]
        self.assertEqual(self.text(CHAT, {"messages": orphan}), str(len(cases) + 1))

    def test_a_marked_document_is_computed_once(self):
        self.serve("--effort", "none")
        for route, key in (CHAT, "messages"), (RESPONSES, "input"), (MESSAGES, "messages"):
            mark = "prompt_cache_breakpoint" if route == RESPONSES else "cache_control"
            document = {"type": "text", "text": f"{route} is long.\n" * 40, mark: {"type": "x"}}
            for question in "Why?", "How?":
                parts = [document, {"type": "text", "text": question}]
                body = {key: user(parts), "max_tokens": 1, "max_output_tokens": 1}
                usage = self.post(route, body)["usage"]
            details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
            cached = details["cached_tokens"] if details else usage["cache_read_input_tokens"]
            alone = self.post("/tokenize", {"prompt": document["text"]})["count"]
            self.assertGreater(cached, alone, route)
