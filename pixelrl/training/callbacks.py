"""What watches a run. Logging, evaluating and saving are callbacks, just as a user's own are."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pixelrl.errors import InputError, shorten, unknown
from pixelrl.settings.fields import names_a_class
from pixelrl.support.plugins import blaming, import_object

if TYPE_CHECKING:
    from pixelrl.core import Array
    from pixelrl.training.loop import Trainer


class Callback:
    """Write the hooks that you need. One that returns True ends the run, which is then scored and saved."""

    def on_start(self, run: "Trainer") -> bool | None:
        """Before the first step, also on a resume."""
        return None

    def on_step(self, run: "Trainer") -> bool | None:
        """After each action or reset of a training environment."""
        return None

    def on_episode(self, run: "Trainer") -> bool | None:
        """After each training episode."""
        return None

    def on_evaluation(self, run: "Trainer", score: float) -> bool | None:
        return None

    def on_scalars(self, run: "Trainer", scalars: Mapping[str, float]) -> bool | None:
        """With those that have just gone to TensorBoard, by their tags."""
        return None

    def on_image(self, run: "Trainer", tag: str, image: "Array") -> bool | None:
        """With each that has: bytes `[height, width, 3]`, or `[time, height, width, 3]` for an animation."""
        return None

    def on_end(self, run: "Trainer") -> bool | None:
        """After the last evaluation and the last save."""
        return None


def checked_callback(given: Callback | str) -> Callback:
    """An instance, from itself or from `MODULE:CLASS`."""
    callback: object = given
    if isinstance(given, str) and names_a_class(given):
        with blaming([given]):
            callback = import_object(given)()
    if not isinstance(callback, Callback):
        raise InputError(f"{shorten(given)} is no callback. Give an instance of pixelrl.Callback, or MODULE:CLASS.")
    hooks = [name for name in vars(Callback) if name.startswith("on_")]
    for name in dir(callback):
        if name.startswith("on_") and name not in hooks and callable(getattr(callback, name)):
            raise unknown(f"hook of {type(callback).__name__}", name, hooks)
    return callback
