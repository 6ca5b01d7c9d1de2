"""Where modules are, and which of those that this process has imported are the user's own."""

import os
import sys
import sysconfig
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

INSTALLED = {"site-packages", "dist-packages"}
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def is_installed(path: Path) -> bool:
    """Whether it is part of Python, or lies where pip copies packages. An editable install does neither."""
    return not INSTALLED.isdisjoint(path.parts) or path.is_relative_to(STANDARD_LIBRARY)


def own_modules() -> dict[str, str]:
    """Their files, by their names. The script that is running is left out, as it holds each run's settings too."""
    # Some modules answer to any attribute, and import more as they do.
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()}
    others = {"pixelrl", "__main__", "__mp_main__"}
    others |= {name for name, file in files.items() if "." not in name and file and is_installed(Path(file))}
    return {
        name: file
        for name, file in files.items()
        if file and name.partition(".")[0] not in others and not is_installed(Path(file))
    }


def files_of(module: str) -> list[Path]:
    """Where it would be imported from: its file, and a package's folders. This imports nothing."""
    top, *below = module.split(".")
    try:
        spec = find_spec(top) or PathFinder.find_spec(top, [os.getcwd()])
    except ValueError:  # a module that a program has made in memory
        return []
    for name in below:
        spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
    if spec is None:
        return []
    return [
        Path(place)
        for place in (spec.origin, *(spec.submodule_search_locations or ()))
        if place and os.path.exists(place)
    ]
