from batches import BatchCase, chat
from harness import TINY
from pictures import data_url, png, png_of

FLAGS = ["-n", 4, "--effort", "none", "--temperature", 0]


class Commands(BatchCase):
    def setUp(self):
        super().setUp()
        self.a, self.b = self.folder / "a b.png", self.folder / "b.jpg"
        self.a.write_bytes(png(100, 60))
        self.b.write_bytes(png(100, 60, seed=1))

    def about(self, *images, flags=()):
        images = [word for image in images for word in ("--image", image)]
        return self.run_json(self.model, "What is it?", *images, *FLAGS, *flags)

    def test_run_chat_and_batch_agree(self):
        answer = self.about(self.a)
        self.assertEqual(answer["prompt_ids"].count(277), 4 * 3)
        self.assertNotEqual(answer["ids"], self.about(self.b)["ids"])
        parts = [
            {"type": "image_url", "image_url": {"url": data_url(self.a.read_bytes())}},
            {"type": "text", "text": "What is it?"},
        ]
        [choice] = self.choices(
            chat("a", [{"role": "user", "content": parts}], max_tokens=4, temperature=0)
        )
        self.assertEqual(choice["token_ids"], answer["ids"])
        said = self.sluice("run", self.model, "What is it?", "--image", self.a, *FLAGS).stdout
        lines = f"/image {self.a}\nWhat is it?\n/image {self.b}\nAnd this?\n".encode()
        self.assertTrue(
            self.sluice("chat", self.model, *FLAGS, stdin=lines).stdout.startswith(said)
        )

    def test_a_saved_prefix_goes_by_content_and_not_by_name(self):
        first = self.about(self.a)
        self.a.write_bytes(self.b.read_bytes())
        start = first["prompt_ids"].index(277)
        self.assertLessEqual(self.about(self.a)["stats"]["cached_tokens"], start)
        self.assertGreater(self.about(self.b)["stats"]["cached_tokens"], start + 12)

    def test_another_question_does_not_pay_for_the_image_again(self):
        start = self.about(self.a)["prompt_ids"].index(277)
        again = self.run_json(self.model, "Count them.", "--image", self.a, *FLAGS)
        self.assertEqual(again["stats"]["cached_tokens"], start + 12)

    def test_a_limit_on_tokens_scales_it_down(self):
        self.a.write_bytes(png(560, 280))
        self.assertEqual(
            self.about(self.a, flags=["--image-tokens", 8])["prompt_ids"].count(277), 8
        )

    def test_what_cannot_be_shown_is_named(self):
        run = ["run", self.model, "Hi", "--image", self.a]
        self.assert_fails(["run", TINY.parents[2] / "demo" / "model", *run[2:]], 1, "no vision")
        self.assert_fails([*run, "--raw"], 1, "<|media_pad|>")
        self.a.write_bytes(png(100, 60)[:-20])
        self.assert_fails(run, 1, self.a, "cut off")
        self.a.write_bytes(png_of(50, 50, [bytes(150)]))
        self.assert_fails(run, 1, self.a, "cannot be decoded")
        self.a.unlink()
        self.assert_fails(run, 1, self.a)
