"""Which of a user's own source files a module reaches. The files are read, and not imported."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path

ENTRY_POINT = re.compile(r"(\w+(?:\.\w+)*):\w+")
INSTALLED = {"site-packages", "dist-packages"}


def _own_file(module: str) -> Path | None:
    """None for Python's modules, for ours, for installed packages, and for a name that is no module."""
    top, *below = module.split(".")
    if top in sys.stdlib_module_names or top in ("", "pixelrl", "__main__"):
        return None
    try:
        spec = find_spec(top)
    except ValueError:  # a module that a program has made in memory
        return None
    # `pip install --target` puts a package in any folder, with its metadata beside it.
    if spec is None or any(Path(spec.origin or ".").parent.parent.glob(f"{top}-*.dist-info")):
        return None
    if below:
        places = [Path(folder, *below) for folder in spec.submodule_search_locations or ()]
        candidates = [file for place in places for file in (place / "__init__.py", place.with_suffix(".py"))]
    else:
        candidates = [Path(spec.origin)] if spec.origin else []
    own = (file for file in candidates if file.suffix == ".py" and INSTALLED.isdisjoint(file.parts))
    return next((file for file in own if file.is_file()), None)


def _named_in(tree: ast.AST) -> Iterator[str]:
    """Whatever may be a module: in an import, in a call of `import_module`, or in a text such as "envs.toy:Toy"."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                prefix = "." * level + (f"{module}." if module else "")
                yield from (prefix + each.name for each in names)
            case ast.Call(func=called, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(called).endswith("import_module"):
                    yield name
            case ast.Constant(value=str(text)) if entry_point := ENTRY_POINT.fullmatch(text):
                yield entry_point[1]


def own_files(modules: Iterable[str]) -> dict[str, Path]:
    """These modules and all that they reach, by name, as far as they are the user's own."""
    files: dict[str, Path] = {}
    waiting, seen = list(modules), set()
    while waiting:
        if (module := waiting.pop()) in seen:
            continue
        seen.add(module)
        parent = module.rpartition(".")[0]
        waiting.append(parent)  # Python imports it first
        if not (file := _own_file(module)):
            continue
        files[module] = file
        with suppress(SyntaxError):  # such a file cannot run, so it reaches nothing
            for name in _named_in(ast.parse(file.read_bytes())):
                with suppress(ImportError):  # a relative import that leads out of the package
                    waiting.append(resolve_name(name, module if file.name == "__init__.py" else parent))
    return files
