"""Project Gutenberg's plain-text books as passages of a few sentences, and what each is about."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

SHORTEST, LONGEST = 250, 650  # Characters of a passage.
PLAIN = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"', "—": "--", "_": None, "`": "'"})
SENTENCE_END = re.compile(r"""(?<=[a-z][.!?]) (?=["'A-Z])|(?<=[.!?]["']) (?=["'A-Z])""")
AFTER_THE = re.compile(r"\b[Tt]he ([A-Za-z]{3,})([,.;]?)")


def read_body(path: Path) -> str:
    """In ASCII, without the licence around it."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = path.read_text("latin-1")
    text = re.split(r"\*\*\* ?START OF TH.*|\*END\*.*", text, maxsplit=1)[-1]
    text = re.split(r"\*\*\* ?END OF TH|End of (?:the )?Project Gutenberg", text)[0]
    return unicodedata.normalize("NFKD", text.translate(PLAIN)).encode("ascii", "ignore").decode()


def paragraphs(body: str) -> Iterator[str]:
    """Prose only: no headings, verse or notes."""
    for block in re.split(r"\n\s*\n", body):
        text = " ".join(block.split())
        prose = sum(map(str.islower, text)) > len(text) / 2 and text[-1] in ".!?\"':"
        if prose and not re.search(r"[][*@]|Gutenberg|\d\d", text):
            yield text


def passages(path: Path) -> list[str]:
    found, passage = [], ""
    for paragraph in paragraphs(read_body(path)):
        gap = "\n\n"
        for sentence in SENTENCE_END.split(paragraph):
            if len(passage) > SHORTEST and len(passage + sentence) > LONGEST:
                found.append(passage)
                passage = ""
            passage += gap + sentence if passage else sentence
            gap = " "
        if len(passage) > SHORTEST:
            found.append(passage)
            passage = ""
    return found


class Topics:
    """A noun is a word that often stands between "the" and a punctuation mark."""

    def __init__(self, texts: list[str]) -> None:
        uses = [use for text in texts for use in AFTER_THE.findall(text)]
        counts = Counter(word.lower() for word, _ in uses)
        final = Counter(word.lower() for word, mark in uses if mark)
        nouns = [word for word, count in counts.items() if count >= 30 and final[word] > count / 9]
        self.rarity = {word: math.log(len(uses) / counts[word]) for word in nouns}

    def of(self, passage: str) -> list[str]:
        """The most telling first."""
        counts = Counter(word.lower() for word, _ in AFTER_THE.findall(passage))
        nouns = [word for word in counts if word in self.rarity]
        return sorted(nouns, key=lambda word: (-counts[word], -self.rarity[word]))
