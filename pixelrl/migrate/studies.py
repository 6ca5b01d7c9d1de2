"""A study's manifest, and the files of its runs that a report reads, from any format to today's."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pixelrl.migrate.scores import migrated_shifts
from pixelrl.migrate.settings import LACKED_BY_FORMAT_3, SEEN_BY_FORMAT_1

FORMAT_1_PRESETS = Path(__file__).with_name("format_1_presets.json")
PIXELRL = "pixelrl's own code"
OWN_PICTURES = "the set of overlay's own pictures"
BEFORE_FORMAT_4 = "an earlier release"


def _entry(run: Mapping[str, Any]) -> dict[str, Any]:
    """Before format 3, `stale` also held reasons that change no weight, such as another --eval-every."""
    reasons = [reason for reason in run.get("stale", "").split("; ") if reason]
    stale = [reason for reason in reasons if reason.endswith("has changed") or "--precision" in reason]
    remarks = [reason for reason in reasons if reason not in stale]
    shifts = migrated_shifts(run.get("shifts", "none"), 2)
    return {**run, "shifts": shifts, "stale": "; ".join(stale), "remark": "; ".join(remarks)}


def _preset(preset: Mapping[str, Any], version: int) -> dict[str, Any]:
    """A preset from format 1 does not say how a Gymnasium task is seen. Later formats marked it as guessed."""
    tasks = dict(preset["tasks"])
    if (version <= 2 and "images" not in preset["settings"]) or tasks.get("gym:*", {}).get("images") == "guessed":
        tasks["gym:*"] = tasks.get("gym:*", {}) | SEEN_BY_FORMAT_1
    return {**preset, "settings": LACKED_BY_FORMAT_3["preset"] | preset["settings"], "tasks": tasks}


def migrated_manifest(stored: Mapping[str, Any]) -> dict[str, Any]:
    manifest, version = dict(stored), int(stored["format_version"])
    if version == 1:  # it kept no presets, so these are the ones of its release
        manifest["presets"] = json.loads(FORMAT_1_PRESETS.read_bytes())
    if version <= 3:
        manifest["presets"] = {name: _preset(preset, version) for name, preset in manifest["presets"].items()}
    if version <= 2:
        manifest |= {"runs": [_entry(run) for run in manifest["runs"]], "added_seeds": {}}
    return manifest


def migrated_sources(meta: Mapping[str, Any]) -> dict[str, Any]:
    """The `sources` and the `found` of a run's meta.json.

    Formats 1 to 3 have no checksum of pixelrl, and were pooled whichever of them made a run. They go on being so.
    Format 1 has none at all, but its overlay is known to have shown other pictures.
    """
    versions = dict(meta.get("sources", {}))
    if not meta or int(meta["format_version"]) > 3:
        return {"sources": versions, "found": meta.get("found", [])}
    if int(meta["format_version"]) == 1:
        versions[OWN_PICTURES] = ["clouds"]
    modules = [name.removeprefix("the module ") for name in versions if name.startswith("the module ")]
    return {"sources": versions | {PIXELRL: [BEFORE_FORMAT_4]}, "found": [["module", name, ""] for name in modules]}


def updates_computed_by(meta: Mapping[str, Any]) -> str:
    """Format 1 says only whether they were compiled."""
    return str(meta.get("updates", "compiled code" if meta.get("compiled") else "PyTorch"))
