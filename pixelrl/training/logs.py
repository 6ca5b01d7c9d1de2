"""A run's CSV files and TensorBoard events. All only grow, so a resume can cut them back."""

import io
import math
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
from pixelrl.support.terminal import note

TABLES = {
    "train.csv": ("frames", "agent_steps", "updates", "seconds", "episode_return", "episode_frames", "physics_errors"),
    "eval.csv": ("frames", "seconds", "shift", "return_mean", "return_std", "episodes"),
    "eval_episodes.csv": EPISODE_COLUMNS,
    "diagnostics.csv": ("frames", "updates", "tag", "value"),
}
SUCCESS = "success_rate"
GIF_MILLISECONDS = 80


def rows_until(path: Path, frames: int) -> list[list[str]]:
    """The header and the rows up to this frame. Byte offsets would not do, as a spreadsheet may have saved the file."""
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
    """It writes at once. TensorBoard's own writer uses a thread, in which a full disk would go unnoticed."""

    def __init__(self, folder: Path, sizes: Mapping[str, int], frames: int, evaluated_at: int) -> None:
        """The last three are as of the checkpoint that this run goes on from. `sizes` is what `sync` returned."""
        self.folder = folder
        self._new_scalars: dict[str, float] = {}
        self._new_images: dict[str, Sequence[Array]] = {}
        kept = {name: rows_until(folder / name, frames if name == "train.csv" else evaluated_at) for name in TABLES}
        cut_events = {
            name: sizes.get(name, 0)
            for name in self._event_files()
            if (folder / name).stat().st_size > sizes.get(name, 0)
        }
        self._keep_what_is_cut(kept, cut_events)
        for name, rows in kept.items():
            write_atomically(folder / name, csv_text(rows))
        for name, size in cut_events.items():
            os.truncate(folder / name, size) if size else (folder / name).unlink()
        self.has_success = SUCCESS in kept["eval.csv"][0]
        (folder / "tb").mkdir(exist_ok=True)
        self.events = folder / "tb" / f"events.out.tfevents.{time.time_ns()}.pixelrl"
        self._event(file_version="brain.Event:2")
        # Tells a TensorBoard that is already open to forget what was cut.
        self._event(step=frames + 1 if frames else 0, session_log=SessionLog(status=SessionLog.START))

    def _keep_what_is_cut(self, kept: Mapping[str, list[list[str]]], event_sizes: Mapping[str, int]) -> None:
        """What was logged after the checkpoint did happen, and on a robot it will not happen again."""
        files: dict[str, str | bytes] = {}
        for name, staying in kept.items():
            if later := read_rows(self.folder / name)[len(staying) - 1 :]:
                files[name] = csv_text([list(later[0]), *(list(row.values()) for row in later)])
        for name, size in event_sizes.items():  # under a name that TensorBoard does not take for another run's
            files[Path(name).name.replace("out.tfevents", "cut")] = (self.folder / name).read_bytes()[size:]
        if files:
            aside = self.folder / "interrupted" / str(len(list(self.folder.glob("interrupted/*"))) + 1)
            for name, data in files.items():
                write_atomically(aside / name, data)
            note(f"What was logged after the last checkpoint has been moved to {aside}.")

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

    def summary(self, summary: Summary, frames: int) -> None:
        self._event(step=frames, summary=summary)

    def scalars(self, values: Mapping[str, float], frames: int) -> None:
        self.summary(
            Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]), frames
        )
        self._new_scalars |= values

    def diagnostics(self, figures: Mapping[str, float], frames: int, updates: int) -> None:
        finite = {tag: float(value) for tag, value in sorted(figures.items()) if math.isfinite(value)}
        self.rows("diagnostics.csv", [(frames, updates, tag, rounded(value)) for tag, value in finite.items()])
        self.scalars(finite, frames)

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
        self.summary(Summary(value=[Summary.Value(tag=tag, image=image)]), frames)
        self._new_images[tag] = pictures

    def take_news(self) -> tuple[dict[str, float], dict[str, Sequence[Array]]]:
        """The scalars and the images that were logged since the last call, by their tags."""
        news, self._new_scalars, self._new_images = (self._new_scalars, self._new_images), {}, {}
        return news

    def sync(self) -> dict[str, int]:
        """Put every log on the disk, and return their sizes."""
        sizes = {}
        for name in (*TABLES, *self._event_files()):
            with (self.folder / name).open("ab") as file:
                os.fsync(file.fileno())
                sizes[name] = file.tell()
        return sizes
