"""Reading and writing the YAML files that hold settings."""

from pathlib import Path
from typing import Any

import yaml

from pixelrl.errors import InputError, shorten
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import key_name

FORMAT_VERSION = 4
MAX_BYTES = 100_000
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


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, for a setting's own type to convert: YAML would read `no` as false."""

    size = 0

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Measures an alias each time that it is used, since a few lines of them can stand for gigabytes."""
        self.size += 1 + len(node.value)
        if self.size > 2 * MAX_BYTES:
            raise OverflowError
        self.constructed_objects.pop(node, None)
        return super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuses a repeated key, and lets `<<: *name` bring in another mapping's values."""
        mapping = super().construct_mapping(node, deep)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = key_name(key.value), key.start_mark.line + 1
            if name in lines:
                raise InputError(f"{shorten(key.value)} is there twice, on lines {lines[name]} and {line}. Keep one.")
            lines[name] = line
        inherited = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
        return {key: value for key, value in inherited.items() if key_name(key) not in lines} | mapping


def read_mapping(path: Path) -> tuple[dict[str, Any], int]:
    """What the file holds, and its format. A file that names no format is in today's."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise OverflowError
        mapping = yaml.load(data.replace(NO_BREAK_SPACE, b" "), _TextLoader)
    except InputError as error:
        raise InputError(f"In {path}, {error}") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (OverflowError, RecursionError):
        raise InputError(
            f"{path} is nested too deep, or is over {MAX_BYTES:,} bytes with its aliases written out. Make it smaller."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(
            f"{path}, line {line}, is not valid YAML: {error.problem}. Write `name: value`, and indent with spaces."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if mapping is None:
        raise InputError(f"{path} is empty. It should hold lines of `name: value`.")
    if not isinstance(mapping, dict):
        raise InputError(f"{path} must hold lines of `name: value`, with a space after the colon.")
    version = check_version(mapping.pop("format_version", FORMAT_VERSION), path)
    return mapping, version


def config_text(config: Config) -> str:
    return yaml.safe_dump({"format_version": FORMAT_VERSION, **config.model_dump()}, sort_keys=False)
