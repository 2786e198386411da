from pictures import data_url, png
from serving import ServerCase, user

DOCUMENT = " ".join(f"Room {i} holds {i * 7 % 23} chairs." for i in range(8))
# The first two begin alike, so they diverge later than the third does.
QUESTIONS = ["How many in room 3?", "How many in room 9?", "Which is empty?", "And 1?"]
CALL = {"id": "1", "type": "function", "function": {"name": "read", "arguments": "{}"}}


def text(words, marked=False):
    mark = {"cache_control": {"type": "ephemeral"}} if marked else {}
    return {"type": "text", "text": words, **mark}


def places(content):
    """Chats that have `content` in different roles."""
    calling = {"role": "assistant", "tool_calls": [CALL]}
    return {
        "system": [{"role": "system", "content": content}, *user("Go.")],
        "user": user(content),
        "tool": [*user("Go."), calling, {"role": "tool", "tool_call_id": "1", "content": content}],
    }


class Prefixes(ServerCase):
    def usage(self, prompt, salt="", **more):
        """Returns the cached tokens and all tokens of a chat or a raw prompt."""
        is_raw = isinstance(prompt, str)
        body = {"prompt" if is_raw else "messages": prompt, "max_tokens": 1, **more}
        path = "/v1/completions" if is_raw else "/v1/chat/completions"
        usage = self.server.json(path, body | {"cache_salt": salt or "-"})["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"], usage["prompt_tokens"]

    def files(self):
        return len(list(self.folder.rglob("*.prefix")))

    def test_a_document_is_computed_twice_wherever_it_stands_and_once_if_it_is_marked(self):
        self.serve("--effort", "none", "--prefix-disk", 0)
        length = self.usage(DOCUMENT, "length")[1]
        for place in places(""):
            with self.subTest(place):
                plain = [places(f"{DOCUMENT}\n\n{each}")[place] for each in QUESTIONS]
                cached = [self.usage(each)[0] for each in plain]
                self.assertGreater(min(cached[2:]), length)
                marked = [places([text(DOCUMENT, True), text(each)])[place] for each in QUESTIONS]
                self.assertEqual(self.usage(marked[0], place)[0], 0)
                self.assertGreater(self.usage(marked[2], place)[0], length)
        cached = [self.usage(f"{DOCUMENT} {each}")[0] for each in QUESTIONS]
        self.assertEqual(cached[:2], [0, 0])
        self.assertGreaterEqual(min(cached[2:]), length)

    def test_also_if_the_first_questions_have_a_paragraph_in_common(self):
        self.serve("--effort", "none", "--prefix-disk", 0)
        questions = ["Be brief.\n\nHow many?", "Be brief.\n\nWhich?", "And 1?"]
        cached, length = [self.usage(user(f"{DOCUMENT * 4}\n\n{each}")) for each in questions][-1]
        self.assertGreater(cached, 0.8 * length)

    def test_a_mark_counts_the_images_before_it_and_ignores_one_after_it(self):
        self.serve("--effort", "none", "--prefix-disk", 0)
        a, b = (
            {"type": "image_url", "image_url": {"url": data_url(png(size, 28))}}
            for size in (56, 84)
        )
        shared = [a, text(DOCUMENT, True)]
        self.usage(user([*shared, a]))
        whole = self.usage(user(shared), "length")[1]
        self.assertGreater(self.usage(user([*shared, b]))[0], whole - 64)

    def test_marks_at_the_ends_of_messages_take_the_places_of_other_prefixes(self):
        self.serve("--effort", "none")
        counts = []
        for marked in False, True:
            system = {"role": "system", "content": [text(DOCUMENT, marked)]}
            first = [system, *user([text(DOCUMENT.upper(), marked)])]
            length = self.usage(first, str(marked), max_tokens=2)[1]
            second = [
                *first,
                {"role": "assistant", "content": "No."},
                *user([text("Why?", marked)]),
            ]
            self.assertGreater(self.usage(second, str(marked), max_tokens=2)[0], length - 64)
            self.stop(self.server, 0)
            counts.append(self.files() - sum(counts))
            self.serve("--effort", "none")
        self.assertLessEqual(counts[1], counts[0])
