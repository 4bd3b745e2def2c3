"""Render templates with Jinja2 as transformers sets it up.

Reads {"now", "cases": [{"source", "variables"}]} on standard input, and writes [{"text"} or {"error"}].
It builds the environment itself because importing transformers takes longer than all the tests.
"""

import json
import sys
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import ext, nodes, parser, sandbox


class Generation(ext.Extension):
    """The generation tag, which renders its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: parser.Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def main() -> None:
    request = json.load(sys.stdin.buffer)
    env = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, ext.loopcontrols]
    )
    env.filters["tojson"] = tojson
    env.globals.update(raise_exception=refuse, strftime_now=datetime.fromisoformat(request["now"]).strftime)
    compiled: dict[str, jinja2.Template] = {}
    results = []
    for case in request["cases"]:
        try:
            source = case["source"]
            if source not in compiled:
                compiled[source] = env.from_string(source)
            results.append({"text": compiled[source].render(case["variables"])})
        except Exception as error:  # noqa: BLE001
            results.append({"error": f"{type(error).__name__}: {error}"})
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
