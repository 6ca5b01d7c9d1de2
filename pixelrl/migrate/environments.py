"""An environment's stored place in its episode, from any format to today's."""

from typing import Any


def migrated_position(position: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 have no checksum for each step. A checkpoint of format 3 may still hold one of theirs."""
    unknown = [None] * (len(position["actions"]) + 1)
    return {"requested": None, "request_failed": False, "checksums": unknown} | position
