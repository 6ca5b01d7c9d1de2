"""One animation of a study's policies side by side: each task's first seed, in its first evaluation episode.

python experiments/film_policies.py STUDY docs/images/twenty_tasks.gif
"""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from pixelrl.envs.episodes import play
from pixelrl.envs.make import make_env
from pixelrl.report.results import read_study
from pixelrl.runs.policy import open_policy

SIDE, ACROSS, COLOURS = 128, 5, 48
FRAMES, FRAMES_PER_PICTURE, MILLISECONDS = 640, 8, 100


def pictures(run):
    """The policy sees its own small frames. A twin of its simulator takes the same actions, and is drawn larger."""
    stored, policy = open_policy(run.folder.path, allow_imports=False)
    large = stored.config.changed(image_size=SIDE, render_size=0, fovea=1.0, render="quick")
    with (
        closing(make_env(stored.config.environment, "evaluation")) as env,
        closing(make_env(large.environment, "evaluation")) as twin,
    ):
        for _ in play(policy, [env], 1):
            twin.step(env.actions[-1]) if env.actions else twin.reset(env.episode)
            if env.frames == FRAMES:
                return
            if env.frames % FRAMES_PER_PICTURE == 0:
                picture = Image.fromarray(twin.picture)
                ImageDraw.Draw(picture).text((3, SIDE - 14), run.task, "white")
                yield np.asarray(picture)


by_seed = sorted((run for run in read_study(Path(sys.argv[1])) if run.scores), key=lambda run: -run.seed)
films = [list(pictures(run)) for _, run in sorted({run.task: run for run in by_seed}.items())]
films += [np.zeros_like(films[0])] * (-len(films) % ACROSS)
rows = np.reshape(films, (-1, ACROSS, *np.shape(films[0])))
sheets = [Image.fromarray(sheet) for sheet in np.concatenate([np.concatenate(row, axis=2) for row in rows], axis=1)]
# One palette without dithering, so that what stands still takes no bytes.
palette = sheets[-1].quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=3)
first, *rest = (sheet.quantize(palette=palette, dither=Image.Dither.NONE) for sheet in sheets)
first.save(sys.argv[2], save_all=True, append_images=rest, duration=MILLISECONDS, loop=0)
