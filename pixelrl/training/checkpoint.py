"""Checkpoints: immutable files, and manifests that name them.

A checkpoint exists once its manifest does. Each writes the agent, and only the replay's new slots.
The last two are kept, and share the replay's older chunks.
"""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors.torch import load, save
from torch import Tensor

from pixelrl.errors import InputError
from pixelrl.replay.ring import Ring
from pixelrl.settings.files import FORMAT_VERSION, check_version
from pixelrl.settings.resolve import refuse_changes
from pixelrl.support.files import write_atomically
from pixelrl.support.terminal import note
from pixelrl.training import format_1

CHUNK_BYTES = 32 * 2**20


class DamagedError(Exception):
    pass


def _checksum(body: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())


@dataclass
class Checkpoints:
    folder: Path
    ring: Ring
    settings: dict[str, Any]
    manifest: dict[str, Any] = field(default_factory=lambda: {"number": 0, "chunks": [], "written": 0})

    def _write(self, name: str, tensors: dict[str, Tensor]) -> dict[str, Any]:
        data = save(tensors, metadata={"format_version": str(FORMAT_VERSION)})
        write_atomically(self.folder / name, data)
        return {"file": name, "checksum": zlib.crc32(data)}

    def _read(self, entry: dict[str, Any]) -> dict[str, Tensor]:
        path = self.folder / Path(entry["file"]).name
        if not path.exists() or zlib.crc32(data := path.read_bytes()) != entry["checksum"]:
            raise DamagedError(path.name)
        return load(data)

    @staticmethod
    def _files(manifest: dict[str, Any]) -> set[str]:
        number = manifest["number"]
        return {
            f"manifest-{number:06}.json",
            f"agent-{number:06}.safetensors",
            *(c["file"] for c in manifest["chunks"]),
        }

    def save(self, agent: dict[str, Tensor], loop: dict[str, Any]) -> None:
        ring, before = self.ring, self.manifest
        number = before["number"] + 1
        chunks = [chunk for chunk in before["chunks"] if chunk["stop"] > ring.oldest]
        size = max(CHUNK_BYTES // ring.frames[0].nbytes, 1)
        for start in range(max(before["written"], ring.oldest), ring.written, size):
            stop = min(start + size, ring.written)
            entry = self._write(f"replay-{start:010}-{stop:010}.safetensors", ring.read(start, stop))
            chunks.append(entry | {"start": start, "stop": stop})
        # Weights that share memory or lie in another order are stored as plain tensors.
        copies = {name: each.to("cpu", copy=True).contiguous() for name, each in agent.items()}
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

    def _open(self, path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
        try:
            manifest = json.loads(path.read_bytes())
            version, checksum = manifest["format_version"], manifest.pop("checksum")
        except (ValueError, KeyError, TypeError):
            raise DamagedError(path.name) from None
        if checksum != _checksum(manifest):
            raise DamagedError(path.name)
        check_version(version, path)
        refuse_changes(manifest["settings"], self.settings, self.folder.parent)  # config.yaml may have been edited
        agent = self._read(manifest["agent"])
        for chunk in manifest["chunks"]:
            self.ring.load(chunk["start"], format_1.with_views_apart(self._read(chunk), self.ring.columns()))
        self.manifest = manifest
        return agent, manifest["loop"]

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        """Fill the ring from the newest sound checkpoint, and return the agent's and the loop's state."""
        paths = sorted(self.folder.glob("manifest-*.json"), reverse=True)
        for path in paths:
            try:
                return self._open(path)
            except DamagedError as error:
                note(f"The checkpoint's {error} is damaged or missing. Trying the checkpoint before.")
        if paths:
            raise InputError(f"No checkpoint in {self.folder} is whole. Restore it from a copy, or use a new --out.")
        return None
