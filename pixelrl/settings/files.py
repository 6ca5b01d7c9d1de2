"""Reading and writing the YAML files that hold settings."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from pixelrl.errors import InputError, shorten
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import key_name

FORMAT_VERSION = 3
MAX_BYTES = 100_000
MAX_VALUES = 20_000
MAX_DEPTH = 12
NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()  # comes with text pasted from a page


def check_version(version: object, source: Path) -> int:
    """The format of a stored file as a number, if it is one that can be read."""
    if str(version) in map(str, range(1, FORMAT_VERSION + 1)):
        return int(str(version))
    if str(version).isdecimal() and len(str(version)) < 9 and int(str(version)) > FORMAT_VERSION:
        raise InputError(f"{source} has format {version}, newer than this pixelrl's {FORMAT_VERSION}. Upgrade pixelrl.")
    raise InputError(
        f"{source} has format {shorten(version)}, which pixelrl never wrote. It should be 1 to {FORMAT_VERSION}."
    )


class AfterBareComma(str):
    """An item of a list that follows its comma without a space, as the 500 of [2,500] does."""


class _Unpacker:
    """Leaves every value as text, for a setting's own type to convert: YAML would read `no` as false."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.values = 0

    def refuse_split_values(self, node: yaml.Node) -> None:
        """Between braces a comma ends a value, and YAML takes what follows for a name without one."""
        for (name, value), (rest, nothing) in pairwise(node.value):
            scalars = all(isinstance(each, yaml.ScalarNode) for each in (name, value, rest, nothing))
            if scalars and value.value and nothing.end_mark.index == rest.end_mark.index:
                raise InputError(
                    f"{self.path}, line {rest.start_mark.line + 1}: between braces, a comma ends the value of"
                    f" {name.value} at {shorten(value.value)}. Put the whole value in quotes, or a list in [brackets]."
                )

    def unpack(self, node: yaml.Node, depth: int = 0) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise _too_big(self.path)
        if isinstance(node, yaml.ScalarNode):
            return node.value
        if isinstance(node, yaml.SequenceNode):
            items = [self.unpack(item, depth + 1) for item in node.value]
            for index, (before, item) in enumerate(pairwise(node.value), 1):
                if isinstance(items[index], str) and item.start_mark.index == before.end_mark.index + 1:
                    items[index] = AfterBareComma(items[index])
            return items
        self.refuse_split_values(node)
        mapping: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            key, value = str(self.unpack(key_node, depth + 1)), self.unpack(value_node, depth + 1)
            name, line = key_name(key), key_node.start_mark.line + 1
            if name in lines:
                raise InputError(f"{self.path} has {shorten(key)} twice, on lines {lines[name]} and {line}. Keep one.")
            lines[name] = line
            if key == "<<" and isinstance(value, dict):
                inherited = value
            else:
                mapping[key] = value
        return {key: value for key, value in inherited.items() if key_name(key) not in lines} | mapping


def _too_big(path: Path) -> InputError:
    return InputError(
        f"{path} is past the limits of {MAX_BYTES:,} bytes, {MAX_VALUES:,} values with aliases expanded,"
        f" and {MAX_DEPTH} levels. Make it smaller."
    )


def read_mapping(path: Path) -> tuple[dict[str, Any], int]:
    """What the file holds, and its format. A file that names no format is in today's."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise _too_big(path)
        root = yaml.compose(data.replace(NO_BREAK_SPACE, b" "), Loader=yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except RecursionError:
        raise _too_big(path) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(
            f"{path}, line {line}, is not valid YAML: {error.problem}. Write `name: value`, and indent with spaces."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if root is None:
        raise InputError(f"{path} is empty. It should hold lines of `name: value`.")
    mapping = _Unpacker(path).unpack(root)
    if not isinstance(mapping, dict):
        raise InputError(f"{path} must hold lines of `name: value`, with a space after the colon.")
    version = check_version(mapping.pop("format_version", FORMAT_VERSION), path)
    return mapping, version


def config_text(config: Config) -> str:
    return yaml.safe_dump({"format_version": FORMAT_VERSION, **config.model_dump()}, sort_keys=False)
