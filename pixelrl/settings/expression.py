"""The grammar of `--aug`. An expression is parsed and never evaluated.

chain    = call { "+" call }
call     = name [ "(" [ argument { "," argument } ] ")" ]
argument = key "=" value | chain
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pixelrl.errors import InputError, shorten

MAX_LENGTH = 1000
MAX_DEPTH = 8

NAME = re.compile(r"[^\W\d][\w.-]*(:[^\W\d]\w*)?")
KEY = re.compile(r"([^\W\d][\w-]*)\s*=")
VALUE = re.compile(r"""("[^"]*"|'[^']*'|[^\s,()"'=]+)""")

Value = bool | int | float | str


@dataclass
class Call:
    name: str
    settings: dict[str, Value] = field(default_factory=dict)
    branches: list[list["Call"]] = field(default_factory=list)


def _value(text: str) -> Value:
    if text[0] in "\"'":
        return text[1:-1]
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    return {"true": True, "false": False}.get(text.lower(), text)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.rest = text.strip()

    def error(self, problem: str) -> InputError:
        place = f"at {shorten(self.rest, 20)}" if self.rest else "at its end"
        return InputError(
            f"Cannot read the augmentation {shorten(self.text)}: {problem} {place}."
            " Write it like shift(pad=2)+oneof(cutout, conv)."
        )

    def take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if match := re.match(pattern, self.rest):
            self.rest = self.rest[match.end() :].lstrip()
        return match

    def expect(self, pattern: str | re.Pattern[str], what: str) -> str:
        if not (match := self.take(pattern)):
            raise self.error(f"expected {what}")
        return match[0]

    def chain(self, depth: int) -> list[Call]:
        if depth > MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} deep")
        calls = [self.call(depth)]
        while self.take(r"\+"):
            calls.append(self.call(depth))
        return calls

    def call(self, depth: int) -> Call:
        name = self.expect(NAME, "a name")
        call = Call(name if ":" in name else name.lower().replace("-", "_"))
        if self.take(r"\("):
            while not self.take(r"\)"):
                self.argument(call, depth)
                self.expect(r",|(?=\))", "',' or ')'")
        return call

    def argument(self, call: Call, depth: int) -> None:
        if not (match := self.take(KEY)):
            call.branches.append(self.chain(depth + 1))
            return
        key = match[1].replace("-", "_")
        if key in call.settings:
            raise self.error(f"{key} is given twice")
        call.settings[key] = _value(self.expect(VALUE, "a value"))


def parse(text: str) -> list[Call]:
    if len(text) > MAX_LENGTH:
        raise InputError(f"An augmentation may have {MAX_LENGTH} characters, and this has {len(text)}. Shorten it.")
    parser = _Parser(text)
    calls = parser.chain(0)
    parser.expect(r"\Z", "'+'")
    return calls


def walk(calls: list[Call]) -> Iterator[Call]:
    for call in calls:
        yield call
        for branch in call.branches:
            yield from walk(branch)


def canonical(text: str) -> str:
    """One spelling for each expression, so that two can be compared."""

    def value(item: Value) -> str:
        quote = "'" if '"' in str(item) else '"'
        return f"{quote}{item}{quote}" if isinstance(item, str) else str(item).lower()

    def chain(calls: list[Call]) -> str:
        return "+".join(map(call, calls))

    def call(node: Call) -> str:
        arguments = [*map(chain, node.branches), *(f"{k}={value(v)}" for k, v in sorted(node.settings.items()))]
        return f"{node.name}({','.join(arguments)})" if arguments else node.name

    return chain(parse(text))
