"""The grammar of `--aug`. An expression is parsed and never evaluated.

chain    = call { "+" call }
call     = name [ "(" [ argument { "," argument } ] ")" ]
argument = key "=" value | chain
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
            call.settings[key] = _value(argument[1])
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
