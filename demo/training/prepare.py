#!/usr/bin/env python3
"""Makes the demo model's vocabulary from a folder of books, and its rows of training tokens."""

import argparse
import base64
import json
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from books import Topics, passages
from shape import END, PAD, RANKS, ROW, SPECIAL_TOKENS
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

# Kimi's pattern, as far as ASCII needs it.
PIECES = r"[^\nA-Za-z0-9]?[A-Za-z]+(?:'[stmd]|'re|'ve|'ll)?|\d{1,3}| ?[^\sA-Za-z0-9]+\n*|\s+"
MARKUP = """message role="user" role="assistant" role="system" type thinking effort
think
response
user
assistant
system"""
ASKING = [
    "Tell me about the {}.",
    "Tell me a story about a {}.",
    "Write something about the {}",
    "What happened to the {}?",
    "What did the {} do?",
    "Who is the {}?",
]
OPENINGS = ["Tell me a story.", "Hello", "Hi!", "Say something.", "What happened?"]
SEQUELS = ["Go on.", "And then?", "What happened next?", "Continue"]
HELD_OUT = 50  # One stretch of passages in so many.


def write_vocabulary(texts: list[str], folder: Path) -> None:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(PIECES), "isolated")
    trainer = trainers.BpeTrainer(vocab_size=RANKS, show_progress=False)
    tokenizer.train_from_iterator(texts + [MARKUP, *ASKING] * 2000, trainer)
    merged = [token for token in tokenizer.get_vocab() if len(token) > 1]
    merged.sort(key=tokenizer.token_to_id)
    tokens = [bytes([byte]) for byte in range(256)] + [token.encode() for token in merged]
    lines = [f"{base64.b64encode(token).decode()} {i}\n" for i, token in enumerate(tokens[:RANKS])]
    (folder / "tiktoken.model").write_text("".join(lines))
    names = {str(i): {"content": name} for i, name in SPECIAL_TOKENS.items()}
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": names}))


def runs(texts: list[str], most_characters: int, overhead: int) -> Iterator[list[str]]:
    run: list[str] = []
    for text in texts:
        if run and sum(len(each) + overhead for each in [*run, text]) > most_characters:
            yield run
            run = []
        run.append(text)
    yield run


def conversation(answers: list[str], topics: Topics, chance: random.Random) -> dict[str, Any]:
    messages: list[dict[str, str]] = []
    for answer in answers:
        nouns = topics.of(answer)[:2]
        if nouns and chance.random() < (0.7 if messages else 0.93):
            noun = nouns[-1] if chance.random() < 0.3 else nouns[0]
            question, thought = chance.choice(ASKING).format(noun), f"A tale of the {noun}."
        else:
            question, thought = chance.choice(SEQUELS if messages else OPENINGS), "Any tale."
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": answer, "reasoning_content": thought})
    [effort] = chance.choices(["none", "low", "high", "max"], [16, 1, 1, 2])
    return {"messages": messages, "reasoning_effort": effort}


def rows_of(stretches: list[list[str]], topics: Topics, args: argparse.Namespace) -> Any:
    """Each passage once as plain text, and twice as an answer. Sluice itself encodes them."""
    chance = random.Random(0)
    lines: list[dict[str, Any]] = []
    for texts in stretches:
        lines += [{"text": "\n\n".join(run)} for run in runs(texts, 2000, 0)]
        for start in 0, 1:
            for run in runs(texts[start:], 1900, 130):
                lines.append({"request": conversation(run or texts, topics, chance)})
    command = [args.sluice, "tokenize", args.out, "--jsonl"]
    encoded = subprocess.check_output(command, input="\n".join(map(json.dumps, lines)), text=True)
    rows = np.full((len(lines), ROW + 1), PAD, np.uint16)
    for row, line in zip(rows, encoded.splitlines(), strict=True):
        ids = json.loads(line)["ids"]
        while END in ids and ids[-1] != END:  # The opening of a further turn.
            ids.pop()
        row[: len(ids)] = ids[: ROW + 1]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sluice", default="build/sluice")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    texts = [text for path in sorted(args.books.glob("*.txt")) for text in passages(path)]
    write_vocabulary(texts, args.out)
    topics = Topics(texts)
    stretches = [texts[i : i + 40] for i in range(0, len(texts), 40)]
    held_out = stretches[::HELD_OUT]
    del stretches[::HELD_OUT]
    train, test = rows_of(stretches, topics, args), rows_of(held_out, topics, args)
    np.savez_compressed(args.out / "rows.npz", train=train, test=test)
    (args.out / "held-out.txt").write_text("\n\n".join(text for run in held_out for text in run))
    print(f"{sum(map(len, texts))} characters, {(train != PAD).sum()} tokens in {len(train)} rows")


if __name__ == "__main__":
    main()
