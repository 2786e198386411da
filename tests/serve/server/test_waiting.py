import contextlib
import http.client
import json
import signal
import socket
import time

from serving import ServerCase, events, until, user

CHAT = {"messages": user("Hi"), "max_tokens": 2, "seed": 1}
ENDLESS = {"prompt": [1], "max_tokens": 10**5, "ignore_eos": True, "stream": True}


def read_event(response):
    line = response.readline()
    response.readline()
    return events(line)[0]


def adds_nothing_to_a_message(event):
    added = event.get("content_block") or event.get("delta", {})
    return event["type"] == "ping" or added.get("text") == ""


class Waiting(ServerCase):
    def test_every_protocol_breaks_the_silence_with_events(self):
        server = self.serve(*self.slow(), "--keep-alive", 0.05, "--no-prefixes")
        for path, body, is_keep_alive in [
            ("/v1/chat/completions", CHAT, lambda e: e["choices"][0]["delta"] == {}),
            ("/v1/messages", CHAT, adds_nothing_to_a_message),
            (
                "/v1/responses",
                {"input": "Hi", "max_output_tokens": 1},
                lambda e: "progress" in e["type"],
            ),
        ]:
            seen = events(server.ask(path, body | {"stream": True}).body)
            self.assertTrue(all(map(is_keep_alive, seen[1:4])), seen[:4])

    def test_a_plain_answer_begins_with_blanks_unless_the_protocol_is_too_old(self):
        server = self.serve(*self.slow(), "--keep-alive", 0.05, "--no-prefixes")
        body = server.ask("/v1/chat/completions", CHAT).body
        self.assertTrue(body.startswith(b"\n\n"))
        self.assertEqual(json.loads(body)["usage"]["completion_tokens"], 2)
        data = json.dumps(CHAT)
        head = f"POST /v1/chat/completions HTTP/1.0\r\nContent-Length: {len(data)}\r\n\r\n"
        self.assertIn(b"Content-Length", server.raw((head + data).encode()))

    def test_a_failure_after_those_blanks_is_no_answer(self):
        fail = self.serve_breakable("--keep-alive", 0.05)
        connection = self.server.send("/v1/chat/completions", {"messages": user("Hi")})
        self.addCleanup(connection.close)
        response = connection.getresponse()
        fail()
        with self.assertRaises(http.client.IncompleteRead) as caught:
            response.read()
        self.assertEqual(json.loads(caught.exception.partial)["error"]["type"], "server_error")

    def test_a_fault_of_the_models_files_is_told_in_every_protocol_and_the_server_stays_up(self):
        self.serve_breakable("--no-prefixes")()
        for path, body in [
            ("/v1/chat/completions", CHAT),
            ("/v1/completions", {"prompt": "Hi"}),
            ("/v1/messages", CHAT),
            ("/v1/responses", {"input": "Hi"}),
        ]:
            whole = self.server.ask(path, body)
            self.assertEqual(whole.status, 500)
            last = events(self.server.ask(path, body | {"stream": True}).body)[-1]
            for told in json.loads(whole.body), last:
                self.assertIn(".safetensors", told["error"]["message"])
        self.assertEqual(self.server.ask("/health").status, 200)

    def test_requests_wait_while_the_weights_load(self):
        server = self.serve("--simulate-drive", f"{self.model}:2M", "--preload", ready=False)
        health = server.ask("/health")
        self.assertEqual((health.status, json.loads(health.body)), (503, {"status": "loading"}))
        seen = events(
            server.ask(
                "/v1/chat/completions", CHAT | {"stream": True, "return_progress": True}
            ).body
        )
        self.assertEqual((seen[1]["progress"]["stage"], seen[-1]), ("loading", "[DONE]"))
        self.assertEqual(server.json("/health"), {"status": "ok"})

    def test_meanwhile_a_hang_up_frees_its_place_and_a_failure_is_told(self):
        slow = ["--simulate-drive", f"{self.model}:1M", "--preload"]
        fail = self.serve_breakable("--max-queue", 1, slow=slow, ready=False, status=1)
        with contextlib.closing(self.server.send("/v1/completions", ENDLESS)) as connection:
            self.assertEqual(connection.getresponse().status, 200)
        until(lambda: "499" in self.server.log())
        with contextlib.closing(self.server.send("/v1/completions", ENDLESS)) as connection:
            response = connection.getresponse()
            self.assertEqual(self.server.json("/health"), {"status": "loading"})
            fail()
            self.assertIn("safetensors", events(response.read())[-1]["error"]["message"])
        self.server.process.wait(60)

    def test_a_hang_up_cancels_only_its_request_and_frees_its_place(self):
        server = self.serve(*self.slow(), "--max-queue", 2)
        short = {"prompt": [5, 6], "max_tokens": 25, "ignore_eos": True, "seed": 3}
        leaving = server.send("/v1/completions", ENDLESS | {"stream": False})
        staying = server.send("/v1/completions", short)
        self.addCleanup(staying.close)
        server.await_running(2)
        full = server.ask("/v1/completions", short)
        self.assertEqual((full.status, full.headers["Retry-After"]), (429, "10"))
        self.assertEqual(server.ask("/health").status, 200)
        leaving.close()
        until(lambda: "499" in server.log())
        alone = server.json("/v1/completions", short)
        self.assertEqual(json.load(staying.getresponse())["choices"], alone["choices"])

    def test_a_chat_is_answered_while_one_request_would_take_every_place(self):
        server = self.serve("--max-sequences", 6, "--no-prefixes")
        with contextlib.closing(server.send("/v1/completions", ENDLESS | {"n": 6})):
            server.await_running(6)
            answer = server.json("/v1/chat/completions", CHAT)
            self.assertEqual(answer["usage"]["completion_tokens"], 2)
            self.assertEqual(server.json("/status")["running"], 6)

    def test_a_half_done_prompt_is_taken_up_by_the_retry(self):
        server = self.serve(*self.slow("1500K"))
        body = {"prompt": list(range(200)), "max_tokens": 1}
        connection = server.send(
            "/v1/completions", body | {"stream": True, "return_progress": True}
        )
        response = connection.getresponse()
        while (progress := read_event(response)["progress"])["fraction_done"] < 0.3:
            pass
        self.assertGreater(progress["seconds_left"], 0)
        response.close()
        connection.close()
        until(lambda: "499" in server.log())
        server.ask("/v1/completions", {"prompt": [300], "max_tokens": 1})
        usage = server.json("/v1/completions", body)["usage"]
        self.assertEqual(usage["prompt_tokens_details"]["cached_tokens"], 200)

    def test_sigterm_drains(self):
        server = self.serve(*self.slow())
        connection = server.send("/v1/completions", ENDLESS | {"max_tokens": 20})
        self.addCleanup(connection.close)
        response = connection.getresponse()
        read_event(response)
        server.process.send_signal(signal.SIGTERM)
        until(lambda: server.json("/health") == {"status": "draining"})
        self.assertEqual(server.ask("/v1/completions", ENDLESS).status, 503)
        *_, last, done = events(response.read())
        self.assertEqual((last["choices"][0]["finish_reason"], done), ("length", "[DONE]"))
        server.process.wait(60)

    def drain_with_an_unread_answer(self, *flags):
        """Returns the response, which is generated but far too long for the sockets' buffers."""
        server = self.serve(*flags)
        connection = self.connection = http.client.HTTPConnection(
            "127.0.0.1", server.port, timeout=60
        )
        self.addCleanup(connection.close)
        connection.connect()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        body = ENDLESS | {"max_tokens": 100, "logprobs": 1, "model": "m" * 200_000}
        connection.request("POST", "/v1/completions", json.dumps(body))
        response = connection.getresponse()
        server.process.send_signal(signal.SIGTERM)
        return response

    def test_it_waits_for_a_slow_reader(self):
        response = self.drain_with_an_unread_answer()
        until(lambda: "Sending the last" in self.server.log())
        time.sleep(6)  # A server that is stopped gives its responses only five seconds.
        self.assertNotIn("/v1/completions", self.server.log())
        self.assertEqual(events(response.read())[-1], "[DONE]")
        self.server.process.wait(60)
        self.assertIn("/v1/completions 200", self.server.log())

    def test_a_slow_reader_is_not_idle(self):
        response = self.drain_with_an_unread_answer("--idle-timeout", 2)
        for _ in range(40):
            response.read(20_000)
            time.sleep(0.15)
        self.assertTrue(response.read().endswith(b"data: [DONE]\n\n"))

    def test_the_log_tells_why_a_response_was_cut_off(self):
        for reason, flags, act in [
            ("--idle-timeout", ["--idle-timeout", 1], None),
            ("hung up", [], lambda: self.connection.sock.shutdown(socket.SHUT_RDWR)),
            ("was stopped", [], lambda: self.server.process.send_signal(signal.SIGTERM)),
        ]:
            self.drain_with_an_unread_answer(*flags)
            if act:
                until(lambda: "Sending the last" in self.server.log())
                act()
            self.server.process.wait(60)
            self.assertRegex(self.server.log(), f"/v1/completions 499: .*cut off.*{reason}")

    def test_a_second_one_or_ctrl_c_ends_requests_with_an_error(self):
        for signals, status in ([signal.SIGTERM] * 2, 0), ([signal.SIGINT], 130):
            server = self.serve(*self.slow(), status=status)
            connection = server.send("/v1/completions", ENDLESS)
            self.addCleanup(connection.close)
            response = connection.getresponse()
            server.process.send_signal(signals[0])
            if signals[1:]:
                until(lambda server=server: "Finishing" in server.log())
                server.process.send_signal(signals[1])
            self.assertIn("stopped", events(response.read())[-1]["error"]["message"])
            server.process.wait(60)
