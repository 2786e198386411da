import json

from harness import ROOT, Case, ids, read_npy

DATA = ROOT / "tests" / "data" / "families"
DEMO = ROOT / "demo" / "model"
GREEDY = ["--temperature", 0, "--ignore-eos"]


class FamilyCase(Case):
    def with_tokenizer(self, kind):
        folder = self.folder / kind
        folder.mkdir()
        for path in [*(DATA / kind).iterdir(), *(DATA / "tokenizer").glob("tokenizer*")]:
            (folder / path.name).symlink_to(path)
        return folder

    def logits(self, model, prompt, count, *flags):
        """Returns the result, and a row for each position."""
        dump = self.folder / "logits.npy"
        result = self.run_json(
            model, "--ids", ids(prompt), "-n", count, *GREEDY, "--dump-logits", dump, *flags
        )
        header, values = read_npy(dump)
        rows, width = header["shape"]
        return result, [values[i * width : (i + 1) * width] for i in range(rows)]

    def assert_close(self, rows, expected):
        values = [value for row in rows for value in row]
        self.assertLess(max(abs(a - b) for a, b in zip(values, expected, strict=True)), 1e-3)

    def tokenize(self, model, lines, *flags):
        text = "\n".join(map(json.dumps, lines)).encode()
        output = self.sluice("tokenize", model, "--jsonl", *flags, stdin=text).stdout
        return [json.loads(line)["ids"] for line in output.splitlines()]
