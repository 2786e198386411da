"""No client can use, or learn of, the text of the command line, another key or another salt."""

import json
import os
from unittest import mock

from serving import ServerCase, user

SECRET = "My PIN is 4711."
# For each route, a body and where its usage counts the cached tokens.
ROUTES = {
    "/v1/chat/completions": ({"messages": user(SECRET), "max_tokens": 1}, "prompt_tokens_details"),
    "/v1/completions": ({"prompt": SECRET, "max_tokens": 1}, "prompt_tokens_details"),
    "/v1/responses": ({"input": SECRET, "max_output_tokens": 1}, "input_tokens_details"),
    "/v1/messages": ({"messages": user(SECRET), "max_tokens": 1}, None),
}


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


class Privacy(ServerCase):
    def cached(self, path="/v1/completions", key=None, **fields):
        body, details = ROUTES[path]
        usage = self.server.json(path, body | fields, bearer(key))["usage"]
        return usage[details]["cached_tokens"] if details else usage["cache_read_input_tokens"]

    def test_the_server_and_the_command_line_keep_their_prefixes_apart(self):
        def run(text):
            return self.sluice("run", self.model, text, "--raw", "-n", 1, "--json").stdout

        run(SECRET)
        server = self.serve()
        self.assertEqual(self.cached(), 0)
        self.assertEqual(self.cached(prompt="Another secret."), 0)
        self.stop(server, 0)
        self.assertRegex(run("Another secret."), rb'"cached_tokens": ?0')
        self.assertRegex(run(SECRET), rb'"cached_tokens": ?[1-9]')

    def test_each_key_has_its_own_also_after_a_restart(self):
        with mock.patch.dict(os.environ, SLUICE_API_KEY="unused"):
            server = self.serve("--api-key", "alice-key", "--api-key", "bobs-key")
        self.assertEqual(server.ask("/status", headers=bearer("unused")).status, 401)
        self.assertEqual(server.json("/status", headers=bearer("bobs-key"))["layers"], [])
        self.assertEqual(self.cached(key="alice-key"), 0)
        self.assertEqual(self.cached(key="bobs-key"), 0)
        self.assertEqual(self.cached(key="bobs-key", cache_salt="alice-key"), 0)
        self.stop(server, 0)

        config = self.folder / "config.toml"
        config.write_text('[serve]\napi-key = ["carols-key", "alice-key"]\n')
        self.serve("--config", config)
        self.assertEqual(self.cached(key="carols-key"), 0)
        self.assertEqual(self.cached(key="alice-key"), len(SECRET))
        for path in (self.folder / "cache").rglob("*.prefix"):
            self.assertNotIn(b"alice-key", path.read_bytes())

    def test_each_salt_has_its_own_in_every_protocol(self):
        server = self.serve()
        self.assertNotEqual(server.json("/status")["layers"], [])
        for path, (body, _) in ROUTES.items():
            self.cached(path)
            self.assertEqual(self.cached(path, cache_salt=path), 0, path)
            self.assertEqual(self.cached(path, cache_salt=path + "2"), 0, path)
            self.assertGreater(self.cached(path, cache_salt=path), 0, path)
            for wrong in "", 5:
                error = server.json(path, body | {"cache_salt": wrong})["error"]
                self.assertIn("cache_salt", error["message"])
        self.assertEqual(server.json("/status")["layers"], [])

    def test_each_salt_has_its_own_in_a_batch(self):
        def cached(name, **fields):
            body = ROUTES["/v1/completions"][0] | fields
            line = {"custom_id": name, "url": "/v1/completions", "body": body}
            (self.folder / "in").write_text(json.dumps(line))
            self.sluice("batch", self.model, self.folder / "in", self.folder / name)
            usage = json.loads((self.folder / name).read_text())["response"]["body"]["usage"]
            return usage["prompt_tokens_details"]["cached_tokens"]

        self.assertEqual(cached("plain"), 0)
        self.assertEqual(cached("first", cache_salt="a"), 0)
        self.assertEqual(cached("again", cache_salt="a"), len(SECRET))
