import json
import os
import re
from unittest import mock

from prometheus_client.parser import text_string_to_metric_families
from serving import ServerCase, until, user

SHORT = {"prompt": [1, 2], "max_tokens": 1}


def post(body, *headers, version="1.1"):
    lines = [f"POST /v1/completions HTTP/{version}", "Host: localhost", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def statuses(data):
    return [int(each) for each in re.findall(rb"HTTP/1.1 (\d+)", data)]


class Access(ServerCase):
    def test_another_address_needs_a_key_or_a_flag(self):
        self.assert_fails(
            ["serve", self.model, "--host", "0.0.0.0"], 2, "--api-key", "--allow-anyone"
        )
        self.assert_fails(["serve", self.model, "--host", "box"], 2, "not an address")
        self.assert_fails(["serve", self.model, "--api-key", ""], 2, "API key")
        server = self.serve()
        self.assertIn("Listening on http://127.0.0.1:", server.log())
        self.assert_fails(["serve", self.model, "--port", server.port], 1, "in use", "--port")

    def test_the_key_guards_all_but_health_and_the_page(self):
        with mock.patch.dict(os.environ, SLUICE_API_KEY="secret"):
            server = self.serve()
        for path in "/", "/main.js", "/health":
            self.assertEqual(server.ask(path).status, 200)
        for path, body in ("/metrics", None), ("/status", None), ("/v1/completions", SHORT):
            for headers, status in [
                ({}, 401),
                ({"Authorization": "Bearer secre"}, 401),
                ({"Authorization": "Bearer secrets"}, 401),
                ({"Authorization": "secret"}, 401),
                ({"Authorization": "bearer  secret"}, 200),
                ({"X-Api-Key": "secret", "Authorization": "Bearer other"}, 200),
            ]:
                self.assertEqual(server.ask(path, body, headers).status, status, headers)

    def test_foreign_hosts_and_origins_are_refused_unless_allowed(self):
        server = self.serve("--allow-host", "Box.test", "--allow-origin", "http://app.test:3000/")
        for headers, status in [
            ({"Host": "other.test"}, 403),
            ({"Host": "localhost.other.test"}, 403),
            ({"Host": "192.0.2.1:80"}, 403),
            ({"Host": "LOCALHOST:1"}, 200),
            ({"Host": "[::1]:8080"}, 200),
            ({"Host": "box.test:8080", "Origin": "https://box.test:8080"}, 200),
            ({"Origin": server.url}, 200),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Origin": "http://app.test"}, 403),
            ({"Origin": "http://app.test:3000"}, 200),
        ]:
            response = server.ask("/v1/completions", SHORT, headers)
            self.assertEqual(response.status, status, headers)
            allowed = headers.get("Origin") == "http://app.test:3000"
            self.assertEqual("Access-Control-Allow-Origin" in response.headers, allowed)
        asking = {"Origin": "http://app.test:3000", "Access-Control-Request-Headers": "x-api-key"}
        preflight = server.ask("/v1/messages", headers=asking, method="OPTIONS")
        self.assertEqual(preflight.headers["Access-Control-Allow-Headers"], "x-api-key")

    def test_the_log_and_the_metrics_count_but_hold_no_text(self):
        server = self.serve()
        server.ask("/v1/chat/completions", {"messages": user("private"), "max_tokens": 3})
        server.ask("/v1/chat/completions", {"messages": [{"role": "private"}]})
        server.ask("/private")
        text = until(
            lambda: (t := server.ask("/metrics").body.decode()) and "tokens_total 3" in t and t
        )
        families = {each.name: each.samples for each in text_string_to_metric_families(text)}
        counts = {tuple(s.labels.values()): s.value for s in families["sluice_requests"]}
        route = "/v1/chat/completions"
        self.assertEqual(counts, {(route, "200"): 1, (route, "400"): 1, ("other", "404"): 1})
        self.assertGreater(families["sluice_drive_read_bytes"][0].value, 0)
        self.assertEqual(families["sluice_first_token_seconds"][-1].value, 1)
        until(lambda: "other 404" in server.log())
        self.assertNotIn("private", server.log() + text)


class Limits(ServerCase):
    def test_a_huge_body_is_refused_before_it_is_sent_and_also_if_it_is(self):
        server = self.serve()
        refusal = server.raw(post(b"", "Content-Length: 100000000"))
        self.assertEqual(statuses(refusal), [413])
        self.assertIn(b"32.0 MB", refusal)
        error = server.json("/v1/messages", b" " * 100_000_000)["error"]
        self.assertEqual(error["type"], "request_too_large")

    def test_so_is_one_that_comes_in_chunks(self):
        server = self.serve("--max-body", "100K")
        self.assertEqual(server.ask("/tokenize", iter([b" " * 1000] * 101)).status, 413)
        self.assertEqual(server.json("/tokenize", iter([b'{"prompt"', b': "ab"}']))["count"], 2)

    def test_requests_are_held_to_their_part_of_the_memory(self):
        server = self.serve(*self.slow(), "--memory", "1G")
        many = {"prompt": "x" * 21000, "n": 128, "stream": True}
        for body in {"prompt": "x" * 8_000_000}, many | {"prompt": "x" * 100_000}:
            self.assertIn("--memory", server.json("/v1/completions", body)["error"]["message"])
        waiting = [server.send("/v1/completions", many) for _ in range(3)]
        self.assertEqual(sorted(each.getresponse().status for each in waiting), [200, 200, 429])
        for each in waiting:
            each.close()

    def test_bodies_that_are_no_request(self):
        server = self.serve()
        for body, part in [
            (b"[" * 100_000 + b"]" * 100_000, "512 levels"),
            (b'{"a":' * 100_000, "512 levels"),
            (b"[" + b"0," * 2**21 + b"0]", "2097152 values"),
            (b"", "Invalid JSON"),
            (b"[]", "object"),
            (b'{"prompt": "caf\xe9"}', "UTF-8"),
        ]:
            response = server.ask("/v1/completions", body)
            self.assertEqual(response.status, 400)
            self.assertIn(part, json.loads(response.body)["error"]["message"])
        self.assertEqual(server.json("/tokenize", b'\xef\xbb\xbf{"prompt": "a"}\r\n')["count"], 1)

    def test_a_users_message_needs_content(self):
        server = self.serve()
        for path, key in ("/v1/messages", "messages"), ("/v1/responses", "input"):
            for rest in {}, {"Content": "Hi"}, {"text": "Hi"}, {"content": None}, {"content": []}:
                body = {key: [{"role": "user"} | rest], "max_tokens": 1, "max_output_tokens": 1}
                response = server.ask(path, body)
                self.assertEqual(response.status, 400, body)
                self.assertIn(f"{key}[0].content", json.loads(response.body)["error"]["message"])
        result = {"type": "function_call_output", "call_id": "1", "content": "sunny"}
        error = server.json("/v1/responses", {"input": [result], "max_output_tokens": 1})["error"]
        self.assertIn("input[0].output", error["message"])

    def test_http_as_clients_speak_it(self):
        server = self.serve()
        body = json.dumps(SHORT).encode()
        length, close = f"Content-Length: {len(body)}", "Connection: close"
        for request, expected in [
            (post(body, length) + post(body, length, close), [200, 200]),
            (post(body, length, version="1.0"), [200]),
            (post(body, length, close, "Content-Encoding: gzip"), [400]),
            (post(body, length, "Content-Length: 1"), [400]),
            (post(b"", "X: " + "x" * 40000), [413]),
            (post(b"", *["X: x"] * 10000), [413]),
            (b"\x16\x03\x01 TLS\r\n\r\n", [400]),
            (b"GET /v1/completions HTTP/1.0\r\n\r\n", [405]),
        ]:
            self.assertEqual(statuses(server.raw(request)), expected, request[:80])
        self.assertTrue(server.raw(b"HEAD /health?x HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\n"))
        with server.connect() as connection:
            connection.sendall(post(b"", length, "Expect: 100-continue"))
            self.assertEqual(statuses(connection.recv(99)), [100])
            connection.sendall(body)
            self.assertEqual(statuses(connection.recv(99)), [200])

    def test_silent_connections_are_dropped(self):
        server = self.serve("--idle-timeout", 0.3)
        for request in b"", b"GET /hea", post(b"{", "Content-Length: 9"):
            self.assertEqual(server.raw(request), b"")

    def test_and_give_way_when_there_are_too_many(self):
        server = self.serve("--max-queue", 1)
        idle = [self.enterContext(server.connect()) for _ in range(300)]
        self.assertEqual(server.ask("/health").status, 200)
        self.assertEqual(idle[0].recv(1), b"")
