"""A run's CSV files and TensorBoard events. All only grow, so a resume can cut them back."""

import io
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from pixelrl.core import Array
from pixelrl.storage.run_folder import EPISODE_COLUMNS
from pixelrl.support.files import csv_text

TABLES = {
    "train.csv": ("frames", "agent_steps", "updates", "seconds", "episode_return", "episode_frames", "physics_errors"),
    "eval.csv": ("frames", "seconds", "shift", "return_mean", "return_std", "episodes"),
    "eval_episodes.csv": EPISODE_COLUMNS,
}
GIF_MILLISECONDS = 80


class Logs:
    """Writes as it is called. TensorBoard's own writer has a thread, in which a full disk goes unseen."""

    def __init__(self, folder: Path, sizes: Mapping[str, int], next_step: int) -> None:
        """`sizes` is what `sync` returned at the checkpoint that this run goes on from."""
        self.folder = folder
        (folder / "tb").mkdir(exist_ok=True)
        for name in self._names():
            path, size = folder / name, sizes.get(name, 0)
            if not size:
                path.unlink()
            elif path.stat().st_size > size:
                os.truncate(path, size)
        for name, columns in TABLES.items():
            if not (folder / name).exists():
                self.rows(name, [columns])
        self.events = folder / "tb" / f"events.out.tfevents.{time.time_ns()}.pixelrl"
        self._event(file_version="brain.Event:2")
        # Tells a TensorBoard that is already open to forget what was cut.
        self._event(step=next_step, session_log=SessionLog(status=SessionLog.START))

    def _names(self) -> list[str]:
        events = [f"tb/{path.name}" for path in self.folder.glob("tb/events.out.tfevents.*.pixelrl")]
        return [name for name in TABLES if (self.folder / name).exists()] + events

    def _event(self, **fields: object) -> None:
        with self.events.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())

    def rows(self, name: str, rows: Iterable[Sequence[object]]) -> None:
        with (self.folder / name).open("a", encoding="utf-8", newline="") as file:
            file.write(csv_text(rows))

    def scalars(self, values: Mapping[str, float], frames: int) -> None:
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._event(step=frames, summary=Summary(value=entries))

    def image(self, tag: str, pictures: Sequence[Array], frames: int) -> None:
        """Several pictures make an animation."""
        first, *rest = map(Image.fromarray, pictures)
        encoded = io.BytesIO()
        if rest:
            first.save(encoded, "GIF", save_all=True, append_images=rest, duration=GIF_MILLISECONDS, loop=0)
        else:
            first.save(encoded, "PNG")
        image = Summary.Image(
            height=first.height, width=first.width, colorspace=3, encoded_image_string=encoded.getvalue()
        )
        self._event(step=frames, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def sync(self) -> dict[str, int]:
        """Put every log on the disk, and return their sizes."""
        sizes = {}
        for name in self._names():
            with (self.folder / name).open("ab") as file:
                os.fsync(file.fileno())
                sizes[name] = file.tell()
        return sizes
