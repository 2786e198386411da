import socket

from pictures import data_url, encoded, png, png_of
from serving import ServerCase, user


def bodies(url):
    """The same request, for each route."""
    kind, _, data = url.partition("base64,")
    source = {"type": "base64", "media_type": "image/png", "data": data}
    text = {"type": "text", "text": "What is it?"}
    common = {"model": "m", "temperature": 0}
    return {
        "/v1/chat/completions": common
        | {
            "messages": user([{"type": "image_url", "image_url": {"url": url}}, text]),
            "max_tokens": 16,
        },
        "/v1/responses": common
        | {
            "input": user(
                [{"type": "input_image", "image_url": url}, text | {"type": "input_text"}]
            ),
            "max_output_tokens": 16,
        },
        "/v1/messages": common
        | {
            "messages": user(
                [
                    {"type": "image", "source": source if data else {"type": "url", "url": kind}},
                    text,
                ]
            ),
            "max_tokens": 16,
        },
    }


class Images(ServerCase):
    def answers(self, image):
        chat, response, message = (
            self.server.json(*each) for each in bodies(data_url(image)).items()
        )
        return [
            chat["choices"][0]["message"]["content"],
            response["output"][0]["content"][0]["text"],
            message["content"][0]["text"],
        ]

    def test_every_protocol_sees_the_same(self):
        self.serve("--effort", "none")
        first, other = self.answers(png(100, 60)), self.answers(png(100, 60, seed=1))
        self.assertEqual((len(set(first)), len(set(other))), (1, 1))
        self.assertNotEqual(first, other)

    def test_counts_include_it_also_as_a_tools_result(self):
        self.serve()

        def count(width):
            image = {"type": "image", "source": {"type": "base64", "data": encoded(png(width, 56))}}
            call = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
            result = {"type": "tool_result", "tool_use_id": "1", "content": [image]}
            messages = [*user("Look"), {"role": "assistant", "content": [call]}, *user([result])]
            return self.server.json("/v1/messages/count_tokens", {"messages": messages})

        self.assertEqual(count(84)["input_tokens"] - count(28)["input_tokens"], 4)

    def test_no_url_is_fetched_and_a_bad_image_is_the_clients_fault(self):
        self.serve("--effort", "none", "--context", 400)
        with socket.create_server(("127.0.0.1", 0)) as bait:
            for url, cause in {
                f"http://127.0.0.1:{bait.getsockname()[1]}/a.png": "fetches no URL",
                "data:image/png;base64,!!!!": "base64",
                data_url(png(100, 60)[:-20]): "cut off",
                data_url(png_of(60000, 60000, [b""])): "claims 60000 x 60000",
                data_url(png_of(50, 50, [bytes(150)])): "cannot be decoded",
                data_url(png_of(800, 800, [bytes(2400)] * 800)): "400",
            }.items():
                for path, body in bodies(url).items():
                    with self.subTest(cause, path=path):
                        response = self.server.ask(path, body)
                        self.assertEqual(response.status, 400, response.body)
                        self.assertIn(cause, response.body.decode())
            bait.setblocking(False)
            self.assertRaises(BlockingIOError, bait.accept)
        self.assertEqual(len(self.answers(png(1, 1))), 3)
