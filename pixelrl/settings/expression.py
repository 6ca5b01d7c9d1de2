"""The grammar of `--aug`. An expression is parsed and never evaluated.

chain    = call { "+" call }
call     = name [ "(" [ argument { "," argument } ] ")" ]
argument = key "=" value | chain
value    = word | quoted text | numbers between brackets, such as (0.8, 1.2)
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

from pixelrl.errors import InputError, shorten

if TYPE_CHECKING:
    from pyparsing import ParserElement

MAX_LENGTH = 1000
MAX_DEPTH = 8

NAME = re.compile(r"[^\W\d][\w.-]*(:[^\W\d]\w*)?")
KEY = re.compile(r"[^\W\d][\w-]*")
NUMBERS = re.compile(r"\([-+\d\s.,eE]+\)|\[[-+\d\s.,eE]+\]")
VALUE = re.compile(NUMBERS.pattern + r"""|"[^"]*"|'[^']*'|[^\s,()"'=]+""")
KORNIA = "kornia:"

Value = bool | int | float | str | tuple["Value", ...]


@dataclass
class Call:
    name: str
    settings: dict[str, Value] = field(default_factory=dict)
    branches: list[list["Call"]] = field(default_factory=list)

    @property
    def is_own_code(self) -> bool:
        """Whether making it imports a module of the user's choice."""
        return ":" in self.name and not self.name.startswith(KORNIA)


def read_value(text: str) -> Value:
    if NUMBERS.fullmatch(text):
        items = tuple(read_value(item.strip()) for item in text[1:-1].split(",") if item.strip())
        if not items or any(isinstance(item, str) for item in items):
            raise InputError(f"Cannot read {shorten(text)} as numbers. Write them like (0.8, 1.2).")
        return items
    if text[0] in "\"'":
        return text[1:-1]
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    return {"true": True, "false": False}.get(text.lower(), text)


@cache
def _grammar() -> "ParserElement":
    """A call becomes a list of its name and its arguments. A setting is [key, value], and a chain a list of calls.

    `a - b` is pyparsing's `a + b` where b must follow, so that an error names what is missing there.
    """
    from pyparsing import FollowedBy, Forward, Group, Opt, Regex, StringEnd, Suppress

    chain = Forward()
    setting = Group(Regex(KEY) + Suppress("=") - Regex(VALUE).set_name("a value"))
    argument = (setting | Group(chain)).set_name("a name")
    separator = (Suppress(",") | FollowedBy(")")).set_name("',' or ')'")
    arguments = Suppress("(") - (~FollowedBy(")") - argument - separator)[...] - Suppress(")")
    call = Group(Regex(NAME).set_name("a name") + Opt(arguments))
    chain <<= call + (Suppress("+") - call)[...]
    return (chain + StringEnd().set_name("'+'")).parse_with_tabs()


def _call(parsed: list[Any], depth: int) -> Call:
    if depth > MAX_DEPTH:
        raise RecursionError
    name, *arguments = parsed
    call = Call(name if ":" in name else name.lower().replace("-", "_"))
    for argument in arguments:
        if isinstance(argument[0], list):
            call.branches.append([_call(each, depth + 1) for each in argument])
        elif (key := argument[0].replace("-", "_")) in call.settings:
            raise InputError(f"In {call.name}, {key} is given twice. Keep one.")
        else:
            call.settings[key] = read_value(argument[1])
    return call


def parse(text: str) -> list[Call]:
    from pyparsing import ParseBaseException  # here, so that help need not wait for it

    if len(text) > MAX_LENGTH:
        raise InputError(f"An augmentation may have {MAX_LENGTH} characters, and this has {len(text)}. Shorten it.")
    try:
        return [_call(each, depth=0) for each in _grammar().parse_string(text).as_list()]
    except RecursionError:
        problem = f"it is nested more than {MAX_DEPTH} deep"
    except ParseBaseException as error:
        rest = text[error.loc :].strip()
        problem = f"{error.msg.lower()} at {shorten(rest, 20) if rest else 'its end'}"
    raise InputError(
        f"Cannot read the augmentation {shorten(text)}: {problem}. Write it like shift(pad=2)+oneof(cutout, conv)."
    )


def walk(calls: list[Call]) -> Iterator[Call]:
    for call in calls:
        yield call
        for branch in call.branches:
            yield from walk(branch)


def written_value(value: Value) -> str:
    if isinstance(value, tuple):
        return f"({','.join(map(written_value, value))})"
    quote = "'" if '"' in str(value) else '"'
    return f"{quote}{value}{quote}" if isinstance(value, str) else str(value).lower()


def written(calls: list[Call]) -> str:
    def call(node: Call) -> str:
        settings = (f"{key}={written_value(value)}" for key, value in sorted(node.settings.items()))
        arguments = [*map(written, node.branches), *settings]
        return f"{node.name}({','.join(arguments)})" if arguments else node.name

    return "+".join(map(call, calls))


def canonical(text: str) -> str:
    """One spelling for each expression, so that two can be compared."""
    return written(parse(text))
