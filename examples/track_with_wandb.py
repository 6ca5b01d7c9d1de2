"""Mirror a run to Weights & Biases. From this folder: pixelrl train --callback track_with_wandb:WandB

It needs `pip install wandb`. WANDB_PROJECT chooses the project, and WANDB_MODE=offline keeps all in the run's folder.
"""

import io

import wandb
import yaml
from PIL import Image

import pixelrl
from pixelrl.extend import recordable


@recordable  # it changes nothing that an update reads, so updates keep their speed
class WandB(pixelrl.Callback):
    def on_start(self, run):
        settings = yaml.safe_load((run.out / "config.yaml").read_text(encoding="utf-8"))
        self.tracker = wandb.init(name=run.out.name, dir=run.out, config=settings, reinit="create_new")
        self.tracker.define_metric("*", step_metric="frames")

    def on_scalars(self, run, scalars):
        self.tracker.log({**scalars, "frames": run.frames})

    def on_image(self, run, tag, image):
        if image.ndim == 3:
            shown = wandb.Image(image)
        else:  # wandb would need moviepy to encode an animation itself
            first, *rest = map(Image.fromarray, image)
            first.save(film := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=80, loop=0)
            film.seek(0)
            shown = wandb.Video(film, format="gif")
        self.tracker.log({tag: shown, "frames": run.frames})

    def on_end(self, run):
        self.tracker.finish()
