"""Which files of a user's folder count as images and videos."""

from itertools import islice
from pathlib import Path

from pixelrl.errors import InputError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".gif")
MAX_FILES = 1000


def clip_files(source: str) -> list[Path]:
    root, suffixes = Path(source).expanduser(), IMAGE_SUFFIXES + VIDEO_SUFFIXES
    candidates = [root] if root.is_file() else sorted(root.rglob("*"))
    paths = (path for path in candidates if path.suffix.lower() in suffixes and not path.name.startswith("."))
    if not (files := list(islice(paths, MAX_FILES))):
        raise InputError(f"There are no images or videos at {root}. Give a folder with {', '.join(suffixes)} files.")
    return files
