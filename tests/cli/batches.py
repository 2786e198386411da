import json

from harness import Case


def completion(custom_id, prompt, **fields):
    body = {"prompt": prompt, "max_tokens": 6, "ignore_eos": True, "return_token_ids": True}
    return {
        "custom_id": custom_id,
        "method": "POST",
        "url": "/v1/completions",
        "body": body | fields,
    }


def chat(custom_id, messages, **fields):
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    body = {
        "messages": messages,
        "max_tokens": 6,
        "reasoning_effort": "none",
        "return_token_ids": True,
    }
    return {"custom_id": custom_id, "url": "/v1/chat/completions", "body": body | fields}


def jsonl(requests):
    lines = [
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in requests
    ]
    return "".join(line + "\n" for line in lines)


def favouring(text, bias):
    """A logit_bias for the tiny tokenizer, whose ids are the bytes."""
    return {str(byte): bias for byte in text.encode()}


class BatchCase(Case):
    def setUp(self):
        super().setUp()
        self.input = self.folder / "in.jsonl"
        self.output = self.folder / "out.jsonl"
        self.args = ["batch", self.model, self.input, self.output]

    def results(self):
        return [json.loads(line) for line in self.output.read_text().splitlines()]

    def bodies(self):
        return {each["custom_id"]: each["response"]["body"] for each in self.results()}

    def ask(self, *requests, flags=()):
        """In a process of its own. Returns the bodies in the order of the requests."""
        self.input.write_text(jsonl(requests))
        self.output.unlink(missing_ok=True)
        self.stats = json.loads(self.sluice(*self.args, *flags, "--json").stdout)["stats"]
        bodies = self.bodies()
        return [bodies[request["custom_id"]] for request in requests]

    def choices(self, *requests, flags=()):
        bodies = self.ask(*requests, flags=flags)
        self.assertEqual([body["error"] for body in bodies if "error" in body], [])
        return [body["choices"][0] for body in bodies]
