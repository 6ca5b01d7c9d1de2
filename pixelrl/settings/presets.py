"""Presets are data: settings for all, then for some tasks (shell patterns), then for some agents."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pixelrl.settings.scenes import SCENES, Scene
from pixelrl.settings.tasks import MANIPULATION_TASKS, SUITE_TASKS, parse_task

Values = dict[str, Any]
STOCK_SIZE = 84


@dataclass(frozen=True)
class Preset:
    summary: str
    settings: Values
    agents: dict[str, Values] = field(default_factory=dict)
    tasks: dict[str, Values] = field(default_factory=dict)
    frames_per_update: int = 0
    """If set, --action-repeat on a task of dm_control's changes the updates for each step, so as to keep this pace."""
    follows_budget: list[str] = field(default_factory=list)
    """The schedules that are fitted to the budget unless they are given. The preset's values are their limits."""
    long_run_frames: int = 0
    long_run: Values = field(default_factory=dict)
    """Its values from a budget of `long_run_frames` on. They would slow a short run down."""
    follows_scene: bool = False
    """Whether it takes its pace and the policy's inputs from what a user's task declares."""
    by_declaration: dict[str, Values] = field(default_factory=dict)
    """Its values for any task whose `Scene` has that field true."""
    opened_tasks: dict[str, Values] = field(default_factory=dict)
    """What those two gave a user's task, under its `opened_as`. It is kept here so that a study keeps it."""

    def waits_to_open(self, values: Mapping[str, Any]) -> bool:
        """Whether some of its values for this task are known only once the task has been opened."""
        is_users = parse_task(values["task"]).is_gymnasium
        needs_scene = self.follows_scene or bool(self.by_declaration)
        return needs_scene and is_users and not values["real_time"] and opened_as(values) not in self.opened_tasks

    def having_opened(self, values: Mapping[str, Any], scene: Scene) -> "Preset":
        following = (scene.pace | scene.inputs if self.follows_scene else {}) | _declared(scene, self.by_declaration)
        if following.get("fovea", 1) > 1:
            following["render_size"] = STOCK_SIZE
        return replace(self, opened_tasks=self.opened_tasks | {opened_as(values): following})


def _declared(scene: Scene, by_declaration: dict[str, Values]) -> Values:
    return {name: value for key, each in by_declaration.items() if getattr(scene, key) for name, value in each.items()}


def opened_as(values: Mapping[str, Any]) -> str:
    return f"{values['task']} {values['env_args']}".strip()


# The papers' learning rates are constant. In our own presets the rate decays over the whole budget.
WARMUP_AND_EVALUATION = ["warmup_frames", "eval_every"]
WITH_DECAY = [*WARMUP_AND_EVALUATION, "lr_decay_frames"]

# What our own presets share.
SMALL = {
    "eval_every": 50_000,
    "images": "all",
    "image_size": 32,
    "average_reward": True,
    "encoder": "small",
    "encoder_channels": 32,
    "encoder_tau": 0.2,
    "prediction_weight": 2.0,
    "latent_weight": 0.05,
    "trunk_size": 0,
    "layer_norm": True,
    "lr": 1e-3,
    "discount": 0.97,
    "replay_capacity": 80_000,
    "update_every": 20,
    "tau": 0.1,
    "quantiles": 32,
    "drop_quantiles": 0,
    "temperature_lr": 3e-3,
    "log_std_min": -5.0,
    "threads": 2,
}
# Two sets of values that were each tuned as a whole.
BY_ADAM = {
    "optimiser": "adam",
    "value_optimiser": "adam",
    "hidden_size": 256,
    "batch_size": 32,
    "views": 2,
    "next_obs_aug": "independent",
    "recall_weight": 0.0,
    "n_step": 3,
    "recency": 1.0,
    "temperature": 0.1,
    "noise_hold": 16,
}
BY_SOAP = {
    "optimiser": "soap",
    "value_optimiser": "same",
    "hidden_size": 128,
    "batch_size": 64,
    "views": 1,
    "next_obs_aug": "same",
    "recall_weight": 0.15,
    "n_step": 2,
    "recency": 2.0,
    "temperature": 0.05,
    "noise_hold": 1,
}

# Other people's environments have their own pace, and rewards in any units.
FOREIGN = {"action_repeat": 1, "scale_rewards": True}
FOREIGN_TASKS = ("gym:*", "function:*")
FAST_FOREIGN = {
    **Scene(0).pace,
    **FOREIGN,
    "render": "auto",
    "render_size": 0,
    "frames": 300_000,
    "updates_per_step": 4 / 6,  # their steps are often slow
    "target_entropy": -0.5,
}
NOISY = {"explore_start": 0.8, "explore_end": 0.2, "explore_frames": 20_000, "saturation_weight": 0.1}
GREEDY = {"explore_end": 0.1, "explore_frames": 15_000}
SMALL_AGENTS: dict[str, Values] = {
    **dict.fromkeys(("td3", "ddpg", "qr-td3", "qr-ddpg", "maddpg"), NOISY),
    "qr-dqn": GREEDY,
    "rbf-dqn": GREEDY | {"centroids": 30, "rbf_beta": 2.0},
    "ppo": {"lr": 5e-4, "rollout_steps": 512, "epochs": 4, "gae_lambda": 0.9},
}

USUAL_STEPS = {"action_repeat": 4, "discount": 0.975}
# Where tuning has led to another pace than the one that follows from the scene.
TUNED_PACES: dict[str, Values] = {
    # Swinging up takes several seconds, and staying up takes quick corrections.
    "acrobot-swingup": {"action_repeat": 4, "discount": 0.9875, "n_step": 4, "episode_starts": 1},
    "cheetah-run": {"discount": 0.975},
    "finger-spin": {"action_repeat": 2},
    # Noise that is fresh at each step swings the pendulum high enough only if the steps are long.
    "pendulum-swingup": {"action_repeat": 8},
    # It does not have to balance, and learns more slowly with short steps.
    **{task: USUAL_STEPS for task in SUITE_TASKS if task.startswith("quadruped")},
}


def _with_updates(pace: Values, frames_per_update: int) -> Values:
    """Adds the updates for each step that its action repeat calls for."""
    return pace | {"updates_per_step": pace["action_repeat"] / frames_per_update}


def _paces(frames_per_update: int) -> dict[str, Values]:
    paces = _joined({task: scene.pace for task, scene in SCENES.items()}, TUNED_PACES)
    return {task: _with_updates(pace, frames_per_update) for task, pace in paces.items()}


def _joined(*tables: dict[str, Values]) -> dict[str, Values]:
    """Where two tables have one key, its values are merged, and it keeps its first place."""
    joined: dict[str, Values] = {}
    for table in tables:
        joined |= {task: joined.get(task, {}) | values for task, values in table.items()}
    return joined


FAST_FRAMES_PER_UPDATE = 8
FAST_BUDGETS = {
    "acrobot-swingup": 1_200_000,
    "acrobot-swingup_sparse": 600_000,
    "ball_in_cup-catch": 300_000,
    "cartpole-balance": 250_000,
    "cartpole-balance_sparse": 200_000,
    "cartpole-swingup": 300_000,
    "cheetah-run": 1_200_000,
    "finger-spin": 300_000,
    "finger-turn_easy": 700_000,
    "finger-turn_hard": 1_000_000,
    "hopper-hop": 900_000,
    "hopper-stand": 700_000,
    "pendulum-swingup": 300_000,
    "point_mass-easy": 150_000,
    "quadruped-run": 1_100_000,
    "quadruped-walk": 600_000,
    "reacher-easy": 450_000,
    "reacher-hard": 600_000,
    "walker-run": 1_000_000,
    "walker-stand": 400_000,
    "walker-walk": 600_000,
}


def _by_soap(
    summary: str, frames_per_update: int, values: Values, tasks: dict[str, Values], schedules: list[str] = WITH_DECAY
) -> Preset:
    pace = _with_updates(USUAL_STEPS, frames_per_update) | {"episode_starts": 1}
    return Preset(
        summary,
        SMALL | BY_SOAP | pace | {"actor_every": 2} | values,
        _joined(SMALL_AGENTS, {"ppo": BY_ADAM}),  # it has not been tuned with SOAP
        _joined(_paces(frames_per_update), dict.fromkeys(FOREIGN_TASKS, FAST_FOREIGN), tasks),
        frames_per_update,
        schedules,
        follows_scene=True,
    )


FAST_VALUES = {"frames": 500_000, "render": "quick", "render_size": STOCK_SIZE}
FAST_TASKS = _joined(
    {task: {"frames": frames} for task, frames in FAST_BUDGETS.items()},
    {task: scene.inputs for task, scene in SCENES.items()},
    {"cheetah-run": {"fovea": 1.0}},  # its long body gains little from one
    {"fish-upright": {"fovea": 2.5}, "fish-swim": {"fovea": 2.0}},  # it is five pixels long without one
    # It walks beyond the floor that is drawn, which it would never see in a training episode of five seconds.
    {"quadruped-walk": {"episode_starts": 2}},
)
# Under SOAP the critics' values take most of a run to grow. `ablation` has not been measured with these.
QUICK_VALUES = {"value_optimiser": "adam", "lr": 2e-3}
FAST = replace(
    _by_soap(
        "a score on dm_control's own frames, in minutes on a CPU",
        FAST_FRAMES_PER_UPDATE,
        FAST_VALUES | QUICK_VALUES,
        FAST_TASKS,
    ),
    long_run_frames=2_000_000,
    # The networks keep their sizes, so that --init-from can start a long run from a short one.
    # A late policy needs precision more than it needs noise, whether in its steps, its pictures or its actions.
    long_run={"batch_size": 96, "lr": 1e-3, "aug_until": 1_000_000, "entropy_fall": 1.5},
)
FAST_LEARNS_LITTLE = (
    "acrobot-swingup",
    "acrobot-swingup_sparse",
    "cartpole-three_poles",
    "cartpole-two_poles",
    "dog-fetch",
    "dog-run",
    "dog-stand",
    "dog-trot",
    "dog-walk",
    "fish-swim",
    "fish-upright",
    "hopper-hop",
    "humanoid-run",
    "humanoid-run_pure_state",
    "humanoid-stand",
    "humanoid-walk",
    "humanoid_CMU-run",
    "humanoid_CMU-stand",
    "humanoid_CMU-walk",
    "manipulator-bring_ball",
    "manipulator-bring_peg",
    "manipulator-insert_ball",
    "manipulator-insert_peg",
    "point_mass-hard",
    "quadruped-escape",
    "quadruped-fetch",
    "stacker-stack_2",
    "stacker-stack_4",
    "swimmer-swimmer15",
    "swimmer-swimmer6",
)
"""The tasks on which its mean measured score is less than halfway from a random policy's to 1000."""

# Augmentation matters where frames are few and each is learnt from often, as in the papers.
ABLATION_FRAMES_PER_UPDATE = 4
ABLATION = _by_soap(
    "for comparing augmentations: few frames, each learnt from often",
    ABLATION_FRAMES_PER_UPDATE,
    {
        "frames": 60_000,
        "eval_every": 20_000,
        "render": "traced",
        "render_size": STOCK_SIZE,
        "next_obs_aug": "independent",
    },
    {
        # Traced episodes cost little, and more of them make a score less a matter of luck.
        **{task: {"episode_starts": 1, "eval_episodes": 20} for task in SUITE_TASKS},
        **{task: {"frames": 24_000, "eval_every": 8000} for task in FOREIGN_TASKS},
    },
)

# PlaNet's action repeats, which DrQ's table of the six tasks uses. The other two tasks have 2.
LONGER_REPEATS = {"cartpole-swingup": 8, "reacher-easy": 4, "cheetah-run": 4, "ball_in_cup-catch": 4}
PLANET_REPEATS: dict[str, Values] = {
    **{task: {"action_repeat": repeat} for task, repeat in LONGER_REPEATS.items()},
    **dict.fromkeys(FOREIGN_TASKS, FOREIGN),
}

DMC100K_FRAMES_PER_UPDATE = 4


def _held_for(action_repeat: int) -> Values:
    pace = {"action_repeat": action_repeat, "discount": 0.98 if action_repeat == 2 else 0.97}
    return _with_updates(pace, DMC100K_FRAMES_PER_UPDATE)


# With more exploration or longer returns, finger-spin often settles for a slow spin.
PRECISE = {"target_entropy": -2.0, "n_step": 1, "noise_hold": 1}
EXPLORING = {"target_entropy": -1.0, "n_step": 3, "noise_hold": 16}
LEARNER_SETTINGS = ("optimiser", "value_optimiser", "hidden_size", "next_obs_aug", "recall_weight")
DMC100K_BY_DECLARATION: dict[str, Values] = {
    "follows_body": EXPLORING,
    # A run sees only 100 targets. Turning its frames by quarters gives it 400, and fast's learning makes more of them.
    "alike_when_turned": EXPLORING
    | {name: BY_SOAP[name] for name in LEARNER_SETTINGS}
    | {"aug": "shift(pad=1)+rot90(p=0.75)"},
}
DMC100K = Preset(
    "the papers' benchmark on a CPU: 100k frames at 84 px, stock rendering",
    SMALL
    | BY_ADAM
    | PRECISE
    | {
        **_held_for(2),
        "frames": 100_000,
        "render": "stock",
        "render_size": STOCK_SIZE,
        "image_size": 38,
        "episode_starts": 1,
        "aug": "shift(pad=2)",
        "views": 1,
        "batch_size": 64,
        "replay_capacity": 100_000,
        "recency": 2.0,
        "warmup_frames": 2000,
        "update_every": 10,
        "actor_every": 2,
        "temperature": 0.05,
    },
    _joined(SMALL_AGENTS, {"ppo": {name: BY_ADAM[name] for name in ("optimiser", "hidden_size")}}),
    _joined(
        {task: _held_for(repeat) for task, repeat in LONGER_REPEATS.items()},
        {task: _declared(scene, DMC100K_BY_DECLARATION) for task, scene in SCENES.items()},
        dict.fromkeys(FOREIGN_TASKS, FOREIGN | {"render_size": 0}),
    ),
    DMC100K_FRAMES_PER_UPDATE,
    WITH_DECAY,
    by_declaration=DMC100K_BY_DECLARATION,
)

# A strong view from the start slows learning, so it begins once the task is mostly learnt. Two in three get another
# backdrop, and the rest other colours. Against a backdrop, more pixels help where more channels do not.
STRONG = {
    "strong_aug": "oneof(chroma_key(keep_floor=0.3),chroma_key(keep_floor=0.3),channel_mix)",
    "strong_on": "actor+critic",
    "strong_after": 0,
    "invariance_weight": 2.0,
    "image_size": 38,
}
# Only the suite's scenes are orange on blue, as chroma_key needs.
UNKEYED = {task: {"strong_aug": "oneof(overlay,channel_mix)"} for task in (*MANIPULATION_TASKS, *FOREIGN_TASKS)}
# DMControl-GB's five tasks, at its action repeats.
OF_THE_BENCHMARK: dict[str, Values] = {
    "walker-*": _with_updates(USUAL_STEPS, FAST_FRAMES_PER_UPDATE),
    "walker-walk": {"frames": 500_000},
    "cartpole-swingup": {"frames": 400_000, "fovea": 1.5},
    "ball_in_cup-catch": {"fovea": 1.5},
    # As under dmc100k, which finds the quick spin more often than fast does.
    "finger-spin": {name: BY_ADAM[name] for name in LEARNER_SETTINGS}
    | _held_for(2)
    | PRECISE
    | {"lr": 1e-3, "frames": 160_000, "episode_starts": 1, "aug": "shift(pad=2)"},
}
ROBUST = _by_soap(
    "for a policy that other colours and a moving background do not upset",
    FAST_FRAMES_PER_UPDATE,
    FAST_VALUES | QUICK_VALUES | STRONG,
    _joined(FAST_TASKS, OF_THE_BENCHMARK, UNKEYED),
    [*WITH_DECAY, "strong_after"],
)

USUAL = {
    "images": "all",
    "lr": 1e-3,
    "tau": 0.01,
    "orthogonal_init": True,
    "replay_capacity": 100_000,
    "actor_every": 2,
}

STANDARD = Preset(
    "comparable with papers: 84 px, stock rendering, the 4-layer encoder",
    USUAL | {"temperature_lr": 1e-3},
    agents={"ppo": {"lr": 3e-4}},
    tasks=PLANET_REPEATS,
    follows_budget=WARMUP_AND_EVALUATION,
)

# From config.yaml of github.com/denisyarats/drq, at the batch size that it names for the paper.
# Its 1,000 warm-up steps are agent steps.
DRQ = Preset(
    "DrQ (Kostrikov, Yarats and Fergus, 2020)",
    USUAL
    | {
        "agent": "sac",
        "batch_size": 512,
        "temperature_lr": 1e-3,
        "encoder_tau": 0.01,
        "target_every": 2,
        "online_next_action": True,
        "warmup_frames": 2000,
    },
    tasks={task: each | {"warmup_frames": 1000 * each["action_repeat"]} for task, each in PLANET_REPEATS.items()},
    follows_budget=WARMUP_AND_EVALUATION,
)

# From cfgs/ of github.com/facebookresearch/drqv2. Its noise schedules count agent steps: these are doubled.
EASY = {"explore_frames": 200_000, "frames": 1_100_000}
EASY_TASKS = (
    "cartpole-balance* cartpole-swingup ball_in_cup-catch finger-spin hopper-stand pendulum-swingup"
    " walker-stand walker-walk"
)
DRQV2 = Preset(
    "DrQ-v2 (Yarats, Fergus, Lazaric and Pinto, 2021)",
    {
        "agent": "ddpg",
        "images": "all",
        "frames": 3_100_000,
        "views": 1,
        "critics": 2,
        "n_step": 3,
        "lr": 1e-4,
        "tau": 0.01,
        "max_grad_norm": 0.0,
        "orthogonal_init": True,
        "updates_per_step": 0.5,
        "momentum_encoder": False,
        "target_actor": False,
        "scheduled_smoothing": True,
        "noise_clip": 0.3,
        "explore_start": 1.0,
        "explore_frames": 1_000_000,
    },
    tasks={
        **dict.fromkeys(EASY_TASKS.split(), EASY),
        "walker-*": {"n_step": 1, "batch_size": 512},
        "quadruped-run": {"replay_capacity": 100_000},
        "humanoid-*": {"explore_frames": 4_000_000, "frames": 30_100_000, "lr": 8e-5, "trunk_size": 100},
        **{pattern: {"scale_rewards": True} for pattern in FOREIGN_TASKS},
    },
    follows_budget=WARMUP_AND_EVALUATION,
)

PRESETS = {
    "fast": FAST,
    "ablation": ABLATION,
    "robust": ROBUST,
    "dmc100k": DMC100K,
    "standard": STANDARD,
    "drq": DRQ,
    "drqv2": DRQV2,
}
NO_PRESET = Preset("for a stored run, whose config holds what its preset once said", {})

# Where the setting in a key has that value, the settings under it must have these, whatever the preset says.
IMPLIED: dict[tuple[str, Any], Values] = {
    ("obs", "state"): {
        "aug": "none",
        "aug_until": 0,
        "strong_aug": "none",
        "views": 1,
        "frame_stack": 1,
        "trunk_size": 0,
        "prediction_weight": 0.0,
        "state_critic": False,
        "eval_shifts": "none",
        "train_shift": "none",
        "train_backgrounds": "",
        "encoder_from": "",
        "vectors": "",
        "image_range": "",
        "render_size": 0,
        "fovea": 1.0,
    },
    ("state_critic", True): {"prediction_weight": 0.0, "strong_aug": "none", "freeze_encoder": False},
    ("aug", "none"): {"aug_until": 0},
    ("strong_aug", "none"): {"strong_on": "critic", "strong_after": 0, "invariance_weight": 0.0},
}


def implied_by(values: Values) -> Iterator[tuple[str, Values]]:
    """Each setting whose value decides others, with those. One can lead to the next, if `values` takes each in turn."""
    for (cause, trigger), implied in IMPLIED.items():
        if values[cause] == trigger:
            yield cause, implied
