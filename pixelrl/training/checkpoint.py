"""Checkpoints: immutable files, and manifests that name them.

A checkpoint exists once its manifest does. Each writes the agent, and only the replay's new slots.
The last two are kept, and share the replay's older chunks.
"""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from safetensors.torch import load, save
from torch import Tensor

from pixelrl.agents.agent import Agent
from pixelrl.errors import InputError
from pixelrl.migrate import checkpoints as migrate
from pixelrl.replay.ring import Ring
from pixelrl.settings.files import FORMAT_VERSION, check_version
from pixelrl.settings.resolve import refuse_changes
from pixelrl.support.files import write_atomically
from pixelrl.support.terminal import note

CHUNK_BYTES = 32 * 2**20


class DamagedError(Exception):
    pass


def _checksum(body: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())


def _read_file(folder: Path, entry: dict[str, Any]) -> dict[str, Tensor]:
    path = folder / Path(entry["file"]).name
    if not path.exists() or zlib.crc32(data := path.read_bytes()) != entry["checksum"]:
        raise DamagedError(path.name)
    return load(data)


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(path.read_bytes())
        version, checksum = manifest["format_version"], manifest.pop("checksum")
    except (ValueError, KeyError, TypeError):
        raise DamagedError(path.name) from None
    if checksum != _checksum(manifest):
        raise DamagedError(path.name)
    return migrate.manifest(manifest, check_version(version, path))


def _manifests(folder: Path) -> list[Path]:
    return sorted(folder.glob("manifest-*.json"), reverse=True)


def newest_agent(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
    """The manifest and the agent's tensors of the newest checkpoint in which those two are whole."""
    for path in _manifests(folder):
        with suppress(DamagedError):
            return (manifest := _read_manifest(path)), _read_file(folder, manifest["agent"])
    return None


@dataclass
class Checkpoints:
    folder: Path
    ring: Ring
    agent: Agent
    settings: dict[str, Any]
    manifest: dict[str, Any] = field(default_factory=lambda: {"number": 0, "chunks": [], "written": 0})
    has_just_lost_steps: bool = False

    def _write(self, name: str, tensors: dict[str, Tensor]) -> dict[str, Any]:
        data = save(tensors, metadata={"format_version": str(FORMAT_VERSION)})
        write_atomically(self.folder / name, data)
        return {"file": name, "checksum": zlib.crc32(data)}

    @staticmethod
    def _files(manifest: dict[str, Any]) -> set[str]:
        number = manifest["number"]
        return {
            f"manifest-{number:06}.json",
            f"agent-{number:06}.safetensors",
            *(c["file"] for c in manifest["chunks"]),
        }

    def save(self, loop: dict[str, Any]) -> None:
        ring, before = self.ring, self.manifest
        number = before["number"] + 1
        chunks = [chunk for chunk in before["chunks"] if chunk["stop"] > ring.oldest]
        size = max(CHUNK_BYTES // ring.frames[0].nbytes, 1)
        for start in range(max(before["written"], ring.oldest), ring.written, size):
            stop = min(start + size, ring.written)
            entry = self._write(f"replay-{start:010}-{stop:010}.safetensors", ring.read(start, stop))
            chunks.append(entry | {"start": start, "stop": stop})
        # Weights that share memory or lie in another order are stored as plain tensors.
        copies = {name: each.to("cpu", copy=True).contiguous() for name, each in self.agent.tensors().items()}
        manifest = {
            "format_version": FORMAT_VERSION,
            "number": number,
            "settings": self.settings,
            "written": ring.written,
            "chunks": chunks,
            "agent": self._write(f"agent-{number:06}.safetensors", copies),
            "loop": loop,
        }
        sealed = json.dumps(manifest | {"checksum": _checksum(manifest)})
        write_atomically(self.folder / f"manifest-{number:06}.json", sealed)
        self.manifest = manifest
        kept = self._files(manifest) | self._files(before)
        for pattern in ("manifest-*", "agent-*", "replay-*"):
            for path in self.folder.glob(pattern):
                if path.name not in kept:
                    path.unlink()

    def _open(self, path: Path, salvaging: bool) -> None:
        manifest = _read_manifest(path)
        refuse_changes(manifest["settings"], self.settings, self.folder.parent)  # config.yaml may have been edited
        tensors = _read_file(self.folder, manifest["agent"])
        for chunk in manifest["chunks"]:
            self._load_chunk(chunk, salvaging)
        for chunk in manifest["chunks"]:
            if chunk.get("lost"):
                self.ring.forget(chunk["start"], chunk["stop"])
        self.agent.restore(migrate.agent_tensors(tensors, manifest["format_version"], self.agent))
        self.manifest = manifest

    def _load_chunk(self, chunk: dict[str, Any], salvaging: bool) -> None:
        start, stop, columns = chunk["start"], chunk["stop"], self.ring.columns()
        if not chunk.get("lost"):
            try:
                return self.ring.load(start, migrate.replay_chunk(_read_file(self.folder, chunk), columns))
            except DamagedError as error:
                if not salvaging:
                    raise
                note(f"The {stop - start:,} steps in {error} are lost. The run goes on without them, no longer exact.")
                chunk["lost"] = self.has_just_lost_steps = True
        self.ring.load(start, {name: each.new_zeros(stop - start, *each.shape[1:]) for name, each in columns.items()})

    def load(self) -> dict[str, Any] | None:
        """Fill the ring and the agent, and return the loop's state.

        It takes the newest checkpoint that is whole. If none is, it takes what is left of the newest one's replay.
        """
        paths = _manifests(self.folder)
        for salvaging, path in product((False, True), paths):
            try:
                self._open(path, salvaging)
                return dict(self.manifest["loop"])
            except DamagedError as error:
                if not salvaging:
                    note(f"The checkpoint's {error} is damaged or missing.")
        if paths:
            raise InputError(f"No checkpoint in {self.folder} is whole. Restore it from a copy, or use a new --out.")
        return None
