"""Task names. dm_control's are listed here so that a name is checked without loading MuJoCo."""

import re
from typing import Literal, NamedTuple

from pixelrl.errors import InputError, shorten, unknown

GYM_PREFIX = "gym:"
FUNCTION_PREFIX = "function:"

EPISODE_FRAMES = 1000  # lqr has no limit of its own, and gets the other suite tasks'
DOMAINS = {
    "acrobot": "swingup swingup_sparse",
    "ball_in_cup": "catch",
    "cartpole": "balance balance_sparse swingup swingup_sparse two_poles three_poles",
    "cheetah": "run",
    "dog": "stand walk trot run fetch",
    "finger": "spin turn_easy turn_hard",
    "fish": "upright swim",
    "hopper": "stand hop",
    "humanoid": "stand walk run run_pure_state",
    "humanoid_CMU": "stand walk run",
    "lqr": "lqr_2_1 lqr_6_2",
    "manipulator": "bring_ball bring_peg insert_ball insert_peg",
    "pendulum": "swingup",
    "point_mass": "easy hard",
    "quadruped": "walk run escape fetch",
    "reacher": "easy hard",
    "stacker": "stack_2 stack_4",
    "swimmer": "swimmer6 swimmer15",
    "walker": "stand walk run",
}
SUITE_TASKS = [f"{domain}-{task}" for domain, tasks in DOMAINS.items() for task in tasks.split()]
MANIPULATION_TASKS = [
    *("reach_duplo", "reach_site", "lift_brick", "lift_large_box", "place_brick", "place_cradle"),
    *("stack_2_bricks", "stack_2_bricks_moveable_base", "stack_3_bricks", "stack_2_of_3_bricks_random_order"),
    *("reassemble_3_bricks_fixed_order", "reassemble_5_bricks_random_order"),
]
BUILT_IN_TASKS = SUITE_TASKS + MANIPULATION_TASKS
SIX_TASKS = ["cartpole-swingup", "ball_in_cup-catch", "finger-spin", "reacher-easy", "cheetah-run", "walker-walk"]


class Task(NamedTuple):
    """What a task's name means."""

    kind: Literal["suite", "manipulation", "gym", "function"]
    name: str
    """Without its prefix or its module."""
    module: str = ""
    """The one that registers a Gymnasium task, if the name gives it."""

    @property
    def is_gymnasium(self) -> bool:
        """Whether it is named in Gymnasium's registry, or was passed to `train` as a function or an object.

        A user's own environment of dm_control's counts, since it is run as one of Gymnasium's.
        """
        return self.kind in ("gym", "function")


def parse_task(task: str) -> Task:
    """`task` is spelt as `canonical_task` gives it."""
    if task.startswith(GYM_PREFIX):
        module, _, name = task.removeprefix(GYM_PREFIX).rpartition(":")
        return Task("gym", name, module)
    if task.startswith(FUNCTION_PREFIX):
        return Task("function", task.removeprefix(FUNCTION_PREFIX))
    return Task("suite" if task in SUITE_TASKS else "manipulation", task)


def _spelling(name: str) -> str:
    return re.sub(r"[-_/ ]", "", name).lower()


def canonical_task(name: str) -> str:
    if name.lower().startswith(GYM_PREFIX):
        if not re.fullmatch(r"(\w+(\.\w+)*:)?[\w./-]+", name[len(GYM_PREFIX) :]):
            raise InputError(f"{shorten(name)} is not a Gymnasium task. Write gym:ID or gym:MODULE:ID.")
        return GYM_PREFIX + name[len(GYM_PREFIX) :]
    if name.startswith(FUNCTION_PREFIX):
        return name
    for task in BUILT_IN_TASKS:
        if _spelling(task) == _spelling(name).removesuffix("vision"):
            return task
    if re.search(r"-v\d+$", name):
        raise InputError(f"Unknown task {shorten(name)}. For a Gymnasium environment, write gym:{name[:60]}.")
    raise unknown("task", name, BUILT_IN_TASKS)
