"""Prints Pydantic's schemas by name. With the argument "check", validates lists of JSON texts by those names."""

import datetime as dt
import enum
import ipaddress
import json
import pathlib
import sys
import uuid
from typing import Annotated, Any, Literal, NamedTuple

import pydantic as p
from pydantic.dataclasses import dataclass


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


@dataclass
class Cat:
    lives: Annotated[int, p.Field(ge=0, le=9)]
    kind: Literal["cat"] = "cat"


@dataclass(config=p.ConfigDict(extra="forbid"))
class Dog:
    kind: Literal["dog", "puppy"]
    colour: Colour | None = None


@dataclass
class Tree:
    name: Annotated[str, p.Field(min_length=1, max_length=524288, alias="the name")]
    children: Annotated[list["Tree"], p.Field(max_length=10000)]
    parent: "Tree | None" = None


class Point(NamedTuple):
    x: float
    y: float = 0


TYPES: dict[str, Any] = {
    "recursive": Tree,
    "tagged union": list[Annotated[Cat | Dog, p.Field(discriminator="kind")]],
    "union": Cat | Dog | int | None,
    "tuples": tuple[Point, tuple[int, ...], tuple[()], Literal[1, "a", True]],
    "numbers": tuple[p.PositiveInt, p.NegativeFloat, Annotated[float, p.Field(gt=0.1, lt=0.2)]],
    "multiples": tuple[Annotated[int, p.Field(multiple_of=15)], Annotated[float, p.Field(multiple_of=0.5, le=9)]],
    "pattern": Annotated[str, p.Field(pattern=r"^[A-Z]{2}-\d+(\.\w+)?$", max_length=9)],
    "flags": Annotated[str, p.Field(pattern=r"(?i)^(aye|n[o-p])$")],
    "word": Annotated[str, p.Field(pattern=r"^[a-c -]*\bab?\b[a-c -]*$", max_length=5)],
    "times": tuple[dt.date, dt.time, dt.datetime, p.AwareDatetime, dt.timedelta],
    "ids": tuple[uuid.UUID, p.UUID4, p.UUID7],
    "addresses": tuple[ipaddress.IPv4Address, ipaddress.IPv6Address, p.IPvAnyAddress, ipaddress.IPv4Interface],
    "url": p.AnyUrl,
    "texts": tuple[pathlib.Path, bytes, p.SecretStr, p.Base64Bytes],
    "maps": tuple[dict[str, int], dict[Colour, bool], dict[uuid.UUID, None], dict[str, Any]],
    "map by pattern": dict[Annotated[str, p.Field(pattern="^a")], int],
    "set of values": set[Colour],
    "set of strings": set[str],
    "json": p.JsonValue,
}


def main() -> None:
    adapters = {name: p.TypeAdapter(annotation) for name, annotation in TYPES.items()}
    if sys.argv[1:] != ["check"]:
        json.dump({name: adapter.json_schema() for name, adapter in adapters.items()}, sys.stdout)
        return
    for name, texts in json.load(sys.stdin).items():
        for text in texts:
            try:
                adapters[name].validate_json(text)
            except p.ValidationError as error:
                print(f"{name}: {text}: {error.errors()[0]['msg']}")


if __name__ == "__main__":
    main()
