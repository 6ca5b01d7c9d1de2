"""A look at an environment before training: does it obey its seed, and is there something to see?"""

import numpy as np

from pixelrl.bundle import leaves
from pixelrl.envs.base import BaseEnv
from pixelrl.errors import InputError, TrainingError
from pixelrl.spec import PartSpec
from pixelrl.support.terminal import note

STEPS = 20
FEWEST_LEVELS = 24


def _is_scaled(part: PartSpec) -> bool:
    declared = part.declared
    return declared is not None and (declared.low, declared.high, declared.whole_numbers) != ((0,), (255,), True)


def _levels_used(env: BaseEnv, most_steps: int) -> dict[PartSpec, int]:
    """The widest range of levels in any colour of each image. It takes random steps until each has shown enough."""
    rng, images = np.random.default_rng(0), env.spec.images
    lows, highs = np.full((len(images), 3), 255), np.zeros((len(images), 3), int)
    enough = [FEWEST_LEVELS if _is_scaled(part) else 1 for part in images]
    for steps in range(most_steps + 1):
        colours = [image.reshape(-1, 3) for image in leaves(env.stack[-1])[: len(images)]]
        lows = np.minimum(lows, [each.min(0) for each in colours])
        highs = np.maximum(highs, [each.max(0) for each in colours])
        if steps == most_steps or ((highs - lows).max(1) >= enough).all():
            break
        if env.step(env.spec.random_action(rng)).last:
            env.reset(env.episode + 1)
    return dict(zip(images, (highs - lows).max(1).tolist(), strict=True))


def _check_pictures(env: BaseEnv) -> None:
    """A broken driver can return one colour and no error, and so can useless bounds. Some games do start blank."""
    used = _levels_used(env, 0 if env.is_only_one else STEPS)
    blank = not any(used.values())
    for part, levels in used.items():
        if _is_scaled(part) and levels < FEWEST_LEVELS:
            problem = (
                f"Scaled by its bounds, {part.name} spans {levels} of 255 levels in its first frames."
                f" Give the values that it really has, as in --image-range {part.name}=0:5."
            )
            # A scene may really be dark. A depth camera whose bounds nobody has looked at is almost surely wrong.
            if blank:
                raise InputError(problem)
            if part.depth and not env.setup.image_range:
                env.setup.refuse_in_a_new_run(problem)
            note(f"Warning: {problem}")
        if len(part.shape) == 4 and env.spec.frame_stack > 1:
            note(f"{part.name} holds {part.shape[0]} images a step. If it is a stack already, add --frame-stack 1.")
    if not blank:
        return
    if env.is_only_one:
        raise TrainingError(
            "The environment's first images are one colour. Check its cameras."
            " If it is a simulator that starts blank, pass a function that makes it, without --real-time."
        )
    if any(part.declared for part in used):
        raise TrainingError(f"The environment's images are one colour for {STEPS} steps. Check its cameras.")
    raise TrainingError(
        f"The renderer ({env.renderer}) returns blank frames. Run `pixelrl doctor`; try MUJOCO_GL=osmesa."
    )


def check_frames(env: BaseEnv) -> None:
    """`env` has just been opened. If it is the only one it may be a real machine, and is neither reset nor moved."""
    may_ignore_seeds = env.setup.parsed_task.is_gymnasium and not env.is_only_one
    if may_ignore_seeds and not env.starts_alike(env.episode, env.checksum):
        note(
            "This environment starts differently from the same seed. So a run cannot be repeated,"
            " each evaluation plays other episodes, and a resume begins a new episode."
        )
    if env.spec.images:
        _check_pictures(env)
