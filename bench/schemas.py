#!/usr/bin/env python3
"""Measures how many real JSON Schemas Sluice accepts under `strict`, and checks its answers.

It draws a seeded sample from the .json files under a folder, such as the `data` folder of
guidance-ai/jsonschemabench, and has the demo model answer each in one batch job. Any other
model must also have the bytes as its first 256 tokens.

Each finished answer is validated under its schema's own draft, formats
included. Needs `pip install 'jsonschema[format]'`. The exit status is 1 if an answer is invalid.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from jsonschema import ValidationError, validators  # type: ignore

# A small model would otherwise seldom end a string, a number or a list.
BRIEF = {str(byte): bias for text, bias in [(b'"]}', 20), (b",", 9), (b"@:.", 14)] for byte in text}


def exact_multiple(_: Any, divisor: float, value: Any, _schema: Any) -> Iterator[ValidationError]:
    """Divides as the standard does. In binary floating point, 0.07 is no multiple of 0.01."""
    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(divisor)):
        yield ValidationError(f"{value} is not a multiple of {divisor}")


def verdict(schema: Any, text: str) -> tuple[str, str]:
    """Returns what jsonschema makes of an answer, and its complaint if it has one."""
    plain = validators.validator_for(schema)
    exact = validators.extend(plain, {"multipleOf": exact_multiple})
    try:
        value = json.loads(text)
    except ValueError as error:
        return "invalid", str(error)
    for kind, name in [(plain, "valid"), (exact, "valid only with exact decimal multipleOf")]:
        try:
            errors = list(kind(schema, format_checker=plain.FORMAT_CHECKER).iter_errors(value))
        except re.error as error:
            return "not judged, since Python cannot read a pattern", str(error)
        if not errors:
            return name, ""
    return "invalid", f"{errors[0].json_path}: {errors[0].message[:200]}"


def answer_all(args: argparse.Namespace, schemas: list[Any]) -> dict[str, Any]:
    """Returns the body of each response, by the number of its schema."""
    with tempfile.TemporaryDirectory() as folder:
        requests, results = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        with requests.open("w") as file:
            for number, schema in enumerate(schemas):
                form = {"name": "s", "strict": True, "schema": schema}
                body = {
                    "prompt": [number % 256],
                    "max_tokens": args.max_tokens,
                    "seed": number,
                    "top_p": 1,
                    "logit_bias": BRIEF,
                    "response_format": {"type": "json_schema", "json_schema": form},
                }
                line = {"custom_id": str(number), "url": "/v1/completions", "body": body}
                print(json.dumps(line), file=file)
        command = [args.sluice, "batch", args.model, requests, results, "--no-prefixes"]
        subprocess.run([*command, "--threads", "1"], check=True, stdout=subprocess.DEVNULL)
        with results.open(encoding="utf-8") as file:
            return {each["custom_id"]: each["response"]["body"] for each in map(json.loads, file)}


def reason_of(message: str) -> str:
    """Returns a refusal without its place in the schema."""
    keyword = re.search(r'the keyword "[^"]*"', message)
    return keyword[0] if keyword else message.rsplit(": ", 1)[-1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of schemas")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--max-tokens", type=int, default=400)
    parser.add_argument("--sluice", default="build/sluice")
    parser.add_argument("--model", default="demo/model")
    args = parser.parse_args()

    paths = sorted(args.folder.rglob("*.json"))
    if not 0 < args.count <= len(paths):
        parser.error(f"--count is {args.count}, and {args.folder} has {len(paths)} schemas")
    paths = random.Random(args.seed).sample(paths, args.count)
    schemas = [json.loads(path.read_bytes()) for path in paths]
    bodies = answer_all(args, schemas)

    refusals: Counter[str] = Counter()
    answers: Counter[str] = Counter()
    for number, (path, schema) in enumerate(zip(paths, schemas, strict=True)):
        body = bodies[str(number)]
        if "error" in body:
            refusals[reason_of(body["error"]["message"])] += 1
        elif body["choices"][0]["finish_reason"] != "stop":
            answers["not finished"] += 1
        else:
            outcome, complaint = verdict(schema, body["choices"][0]["text"])
            answers[outcome] += 1
            if complaint:
                print(f"{path}: {outcome}: {complaint}")
    accepted = answers.total()
    print(f"Accepted: {accepted} of {args.count} ({accepted / args.count:.1%})")
    for title, counts in [("Answers", answers), ("Refusals", refusals)]:
        print(f"{title}:")
        for name, count in counts.most_common():
            print(f"{count:6}  {name}")
    return 1 if answers["invalid"] else 0


if __name__ == "__main__":
    sys.exit(main())
