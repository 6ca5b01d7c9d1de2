"""A checksum of each kind of file that a run is made from. What cannot change a run, such as a comment, is left out."""

import ast
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

from safetensors import SafetensorError
from safetensors.numpy import load_file

from pixelrl.support.clip_files import MAX_FILES

BYTES_OF_EACH_PICTURE = 2**16
MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf", ".sdf")
MODEL_TAGS = ("mujoco", "mujocoinclude", "robot", "sdf")
PACKAGE_SUFFIXES = (".py", ".cpp", ".hpp", ".json", ".yaml", *MODEL_SUFFIXES)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def files_below(root: Path) -> Iterator[Path]:
    """In one order on every machine. Hidden files, which a file manager may leave, do not count."""
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__pycache__")))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _whole(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def of_all_below(root: Path) -> str:
    paths = [root] if root.is_file() else sorted(root.rglob("[!.]*"))
    return digest(b"".join(_whole(path) for path in paths if path.is_file()))


def of_beginnings(paths: Iterable[Path]) -> list[str]:
    """Each file's size and first bytes, since a folder of videos is too large to read at every start."""
    checksums = []
    for path in paths:
        with path.open("rb") as file:
            checksums.append(digest(b"%d" % path.stat().st_size + file.read(BYTES_OF_EACH_PICTURE)))
    return checksums


@lru_cache(maxsize=1024)  # a process that makes many runs would parse the same modules for each
def _of_code(code: bytes) -> str:
    return digest(ast.unparse(ast.parse(code)).encode())


def of_module(path: Path) -> str:
    with suppress(SyntaxError, ValueError):  # it is compiled, or the user is in the middle of an edit
        return _of_code(path.read_bytes())
    return of_all_below(path)


def of_package(paths: Iterable[Path]) -> str:
    """Blank lines, line ends and lines of comment do not count. Parsing so many files would delay every start."""
    checksum = hashlib.sha256()
    for path in paths:
        if path.suffix in PACKAGE_SUFFIXES and path.is_file():
            comment = b"#" if path.suffix == ".py" else b"//"
            lines = (line for line in path.read_bytes().splitlines() if line and not line.lstrip().startswith(comment))
            checksum.update(b"\n".join([path.name.encode(), *lines]))
    return checksum.hexdigest()[:16]


def of_policy(path: Path) -> str:
    """Of its weights alone: its header also says how the run was logged and scored."""
    with suppress(SafetensorError):  # whoever loads it says that it is damaged
        return digest(b"".join(weights.tobytes() for _, weights in sorted(load_file(path).items())))
    return of_all_below(path)


def model_in(path: Path) -> ElementTree.Element | None:
    """The root of a simulator's model, if the file holds one."""
    with suppress(ElementTree.ParseError, OSError):
        if path.suffix.lower() in MODEL_SUFFIXES and (root := ElementTree.parse(path).getroot()).tag in MODEL_TAGS:
            return root
    return None


def _of_model(main: Path) -> str:
    """With the models that it includes, and its meshes and textures."""
    files, folders, checksums = [main.resolve()], [main.parent], []
    for path in files:  # which grows
        if (root := model_in(path)) is None:
            checksums.append(_whole(path))
            continue
        checksums.append(ElementTree.canonicalize(ElementTree.tostring(root), strip_text=True).encode())
        attributes = [pair for element in root.iter() for pair in element.items()]
        folders += [main.parent / value for name, value in attributes if name.endswith("dir")]
        named = [value for name, value in attributes if name.startswith("file")]
        places = dict.fromkeys((folder / name).resolve() for name in named for folder in (*folders, path.parent))
        files += [place for place in places if place.is_file() and place not in files]
    return digest(b"".join(checksums))


def of_path(path: Path) -> str:
    """Of a file or a folder that pixelrl does not read itself, and knows nothing about."""
    if path.is_dir():
        return digest("".join(of_beginnings(islice(filter(Path.is_file, files_below(path)), MAX_FILES))).encode())
    return digest(_whole(path)) if model_in(path) is None else _of_model(path)


def begins_with(path: Path, size: int, checksum: str | None) -> bool:
    """Whether a file that had this size and this checksum has only been added to."""
    with path.open("rb") as file:
        return digest(hashlib.sha256(file.read(size)).digest()) == checksum
