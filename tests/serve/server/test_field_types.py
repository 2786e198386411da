"""pydantic's ordinary field types under `strict`, with answers from a model of random weights."""

import datetime
import decimal
import enum
import ipaddress
import json
import pathlib
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import jsonschema
import pydantic
from pydantic import Field
from serving import ServerCase

# Random weights would otherwise seldom end a string, a number or a list.
BRIEF = {str(byte): bias for text, bias in [(b'"]}', 12), (b",@:.", 8)] for byte in text}


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Tree(pydantic.BaseModel):
    children: list["Tree"]


TYPES = [
    *[str, int, float, bool, bytes, int | None, Literal["a", 1], Colour, Tree],
    *[list[int], set[str], frozenset[int], tuple[int, str], dict[str, float], dict[Colour, int]],
    *[datetime.date, datetime.time, datetime.datetime, datetime.timedelta, decimal.Decimal],
    *[uuid.UUID, pydantic.UUID4, pathlib.Path, pydantic.HttpUrl, pydantic.EmailStr],
    *[ipaddress.IPv4Address, ipaddress.IPv6Address],
    Annotated[str, Field(pattern=r"^\d{5}$")],
    Annotated[int, Field(gt=0, multiple_of=7)],
    Annotated[set[Colour], Field(min_length=2)],
    Annotated[dict[str, int], Field(min_length=1, max_length=2)],
]


class FieldTypes(ServerCase):
    def test_each_is_accepted_and_its_answers_validate(self):
        server = self.serve("--no-prefixes")
        schemas = [pydantic.create_model("M", v=(each, ...)).model_json_schema() for each in TYPES]

        def ask(schema):
            form = {"type": "json_schema", "json_schema": {"schema": schema, "strict": True}}
            body = {"prompt": "a", "n": 3, "seed": 1, "max_tokens": 200, "logit_bias": BRIEF}
            return server.json("/v1/completions", body | {"response_format": form})

        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(ask, schemas))
        for schema, answer in zip(schemas, answers, strict=True):
            with self.subTest(schema=schema["properties"]):
                finished = [c["text"] for c in answer["choices"] if c["finish_reason"] == "stop"]
                self.assertTrue(finished, answer)
                for text in finished:
                    checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
                    jsonschema.validate(json.loads(text), schema, format_checker=checker)
