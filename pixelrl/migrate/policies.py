"""A policy file's header, from any format to today's."""

from typing import Any

from pixelrl.migrate.settings import migrated


def migrated_header(header: dict[str, Any], version: int) -> dict[str, Any]:
    spec = _with_parts(header["spec"]) if version == 1 else header["spec"]
    return header | {"config": migrated(header["config"], version), "spec": spec}


def _with_parts(spec: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has one shape in place of a list of parts: a state's, an image's, or that of all a team's views."""
    shape = spec["frame_shape"]
    views = shape[0] if len(shape) == 4 else 0
    names = map(str, range(views)) if views else ["state" if len(shape) == 1 else "observation"]
    return spec | {"parts": [{"name": name, "shape": shape[-3:]} for name in names], "private_views": views}
