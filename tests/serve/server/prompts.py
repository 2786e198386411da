"""A server whose answers show what its prompts contained."""

import json

from serving import ServerCase, turn, user

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"


class PromptCase(ServerCase):
    def post(self, route, body, status=200):
        response = self.server.ask(route, body)
        self.assertEqual(response.status, status, response.body)
        return json.loads(response.body)

    def prompt_of(self, body):
        """The text of a chat-completions body's prompt."""
        tokens = self.post("/tokenize", body)["tokens"]
        return self.post("/detokenize", {"tokens": tokens})["prompt"]

    def serve_cues(self, *cues):
        """The answer is the number of the cue that stands last in the prompt, or "none"."""
        script = {"": turn("none")} | {cue: turn(str(i)) for i, cue in enumerate(cues)}
        self.serve("--effort", "none", script=script)

    def text(self, route, body):
        answer = self.post(route, body)
        if route == CHAT:
            return answer["choices"][0]["message"]["content"]
        parts = answer["content"] if route == MESSAGES else answer["output"][0]["content"]
        return parts[0]["text"]


def with_result(route, parts):
    """A body whose last message is a tool's result with those parts."""
    if route == MESSAGES:
        call = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "1", "content": parts}
        return {
            "messages": [*user("Go"), {"role": "assistant", "content": [call]}, *user([result])]
        }
    if route == RESPONSES:
        call = {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}
        result = {"type": "function_call_output", "call_id": "1", "output": parts}
        return {"input": [*user("Go"), call, result]}
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "1", "content": parts}
    return {"messages": [*user("Go"), {"role": "assistant", "tool_calls": [call]}, result]}
