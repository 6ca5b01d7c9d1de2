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
from pixelrl.errors import InputError
from pixelrl.storage.run_folder import EPISODE_COLUMNS
from pixelrl.support.files import csv_text, read_rows, write_atomically
from pixelrl.support.numbers import rounded

TABLES = {
    "train.csv": ("frames", "agent_steps", "updates", "seconds", "episode_return", "episode_frames", "physics_errors"),
    "eval.csv": ("frames", "seconds", "shift", "return_mean", "return_std", "episodes"),
    "eval_episodes.csv": EPISODE_COLUMNS,
}
SUCCESS = "success_rate"
GIF_MILLISECONDS = 80


def rows_until(path: Path, frames: int) -> list[list[str]]:
    """With the header. They are found by what they say: a spreadsheet or an editor may have saved the file again."""
    columns = TABLES[path.name]
    try:
        rows = [row for row in read_rows(path) if float(row["frames"]) <= frames] if frames else []
        header = [*columns, SUCCESS] if rows and SUCCESS in rows[0] else list(columns)
        if all(list(row) == header and None not in row.values() for row in rows):
            return [header, *(list(row.values()) for row in rows)]
    except (KeyError, ValueError):
        pass
    raise InputError(
        f"{path} no longer has just the columns {','.join(columns)}, with commas between."
        " Save it so, as UTF-8, or move it away."
    )


class Logs:
    """Writes as it is called. TensorBoard's own writer has a thread, in which a full disk goes unseen."""

    def __init__(self, folder: Path, sizes: Mapping[str, int], frames: int, evaluated_at: int) -> None:
        """The last three are as of the checkpoint that this run goes on from. `sizes` is what `sync` returned."""
        self.folder = folder
        kept = {name: rows_until(folder / name, frames if name == "train.csv" else evaluated_at) for name in TABLES}
        for name, rows in kept.items():
            write_atomically(folder / name, csv_text(rows))
        self.has_success = SUCCESS in kept["eval.csv"][0]
        (folder / "tb").mkdir(exist_ok=True)
        for name in self._event_files():
            path, size = folder / name, sizes.get(name, 0)
            if not size:
                path.unlink()
            elif path.stat().st_size > size:
                os.truncate(path, size)
        self.events = folder / "tb" / f"events.out.tfevents.{time.time_ns()}.pixelrl"
        self._event(file_version="brain.Event:2")
        # Tells a TensorBoard that is already open to forget what was cut.
        self._event(step=frames + 1 if frames else 0, session_log=SessionLog(status=SessionLog.START))

    def _event_files(self) -> list[str]:
        return [f"tb/{path.name}" for path in self.folder.glob("tb/events.out.tfevents.*.pixelrl")]

    def _event(self, **fields: object) -> None:
        with self.events.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())

    def rows(self, name: str, rows: Iterable[Sequence[object]]) -> None:
        with (self.folder / name).open("a", encoding="utf-8", newline="") as file:
            file.write(csv_text(rows))

    def evaluation(self, row: Sequence[object], success_rate: float | None) -> None:
        """eval.csv gets its column of success once the environment has reported any."""
        if success_rate is not None and not self.has_success:
            earlier = ([*each.values(), ""] for each in read_rows(self.folder / "eval.csv"))
            write_atomically(self.folder / "eval.csv", csv_text([[*TABLES["eval.csv"], SUCCESS], *earlier]))
            self.has_success = True
        self.rows(
            "eval.csv", [[*row, "" if success_rate is None else rounded(success_rate)] if self.has_success else row]
        )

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
        for name in (*TABLES, *self._event_files()):
            with (self.folder / name).open("ab") as file:
                os.fsync(file.fileno())
                sizes[name] = file.tell()
        return sizes
