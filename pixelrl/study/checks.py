"""Finding whatever would stop a study's runs, before any starts. A large grid repeats a few parts, each tried once."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from pixelrl.augment.compose import augmentation_of_parts
from pixelrl.backend.compute import Compute
from pixelrl.backend.devices import named_device
from pixelrl.backend.transfer import CPU
from pixelrl.build.agent import input_size, own_classes
from pixelrl.build.inheriting import inherit
from pixelrl.build.memory import memory_limit, refuse_oversized_batch, refuse_oversized_replay
from pixelrl.build.rehearsal import make_rehearsed_agent
from pixelrl.envs.first_look import check_frames
from pixelrl.envs.make import make_env
from pixelrl.errors import InputError, shorten, unknown
from pixelrl.settings.config import Config
from pixelrl.settings.presets import Preset
from pixelrl.settings.visual_shifts import UNSHIFTED, parse_shifts
from pixelrl.spec import EnvSpec
from pixelrl.storage.origins import registrations
from pixelrl.storage.policy_file import environment_of
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.sources import remark_on_tests
from pixelrl.study.grid import Grid
from pixelrl.study.jobs import Job
from pixelrl.support.plugins import import_module
from pixelrl.support.streams import Streams

OF_THE_ENVIRONMENT = (
    "task env_args obs images vectors image_range render image_size render_size fovea camera frame_stack agent members"
    " state_critic eval_shifts backgrounds gb_data train_shift train_backgrounds action_repeat episode_starts"
)
OF_THE_AUGMENTATIONS = "obs image_size aug strong_aug encoder"
OF_THE_NETWORKS = (
    f"{OF_THE_ENVIRONMENT} {OF_THE_AUGMENTATIONS} auxiliary init_from encoder_from encoder_channels batch_size views"
    " trunk_size hidden_size layer_norm last_actions"
)


@contextmanager
def environment_kept() -> Iterator[None]:
    """Undo the variables that rendering sets for this machine, since each run must choose its own renderer."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _naming(arm: str, config: Config) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the arm {shorten(arm)} on {config.task}: {error}") from None


def with_tasks_opened(presets: dict[str, Preset], grid: Grid) -> dict[str, Preset]:
    """The presets, with the values that follow from what the grid's Gymnasium tasks declare."""
    presets, machines = dict(presets), grid.machines
    for cell in grid.cells:
        config = cell.config
        if config.task not in machines and (preset := presets[config.preset]).waits_to_open(vars(config)):
            with (
                _naming(cell.arm, config),
                environment_kept(),
                closing(make_env(config.environment, "evaluation")) as env,
            ):
                presets[config.preset] = preset.having_opened(vars(config), env.scene)
    return presets


def _device(config: Config) -> str:
    return named_device(config.device)


def _pictures(config: Config) -> None:
    remark_on_tests(config, parse_shifts(config.eval_shifts))


def _registration(config: Config) -> None:
    import gymnasium

    task = config.parsed_task
    if task.module:
        import_module(task.module)
    if not registrations([task.name]):
        raise unknown("Gymnasium task", task.name, gymnasium.registry)


def _spec(config: Config, folder: RunFolder) -> EnvSpec:
    setup = environment_of(config, folder)
    if config.train_shift != "none" or (config.episode_starts > 1 and config.parsed_task.is_gymnasium):
        make_env(setup, "training").close()
    for shift in dict.fromkeys([*parse_shifts(config.eval_shifts), UNSHIFTED]):
        with closing(make_env(setup, "evaluation", shift)) as env:
            if shift == UNSHIFTED:
                check_frames(env)
    return env.spec


def _augmentations(config: Config, spec: EnvSpec) -> None:
    augmentation_of_parts(f"{config.aug}+{config.strong_view}", spec)


def _networks(config: Config, spec: EnvSpec, size: int, on_this_cpu: bool) -> None:
    if on_this_cpu:
        refuse_oversized_batch(config, spec)
    if own_classes(config) or config.encoder_from or config.init_from:  # nothing else can fail to be built
        small = config.changed(batch_size=min(config.batch_size, 4))
        inherit(config, make_rehearsed_agent(small, spec, size, Compute(CPU), Streams(0)))


def check_jobs(jobs: Sequence[Job], local: bool, machines: Collection[str] = ()) -> None:
    """It leaves the GPUs alone. Unless the runs are `local`, this computer need not have their memory or device.

    Opening a real machine resets it. So of the tasks in `machines`, what depends on their spaces is left to their runs.
    """
    tried: dict[tuple[Any, ...], Any] = {}
    limit = memory_limit()

    def once(names: str, check: Callable[..., Any], config: Config, *more: Any) -> Any:
        values = vars(config) | config.options
        if (key := (check, *map(values.get, names.split()))) not in tried:
            tried[key] = check(config, *more)
        return tried[key]

    for job in jobs:
        # A run that has begun no longer needs the one that it started from.
        config = job.config.changed(init_from="", encoder_from="") if job.folder.policy.exists() else job.config
        with _naming(job.arm, config):
            on_this_cpu = local and once("device", _device, config) == "cpu"
            size = once(OF_THE_AUGMENTATIONS, input_size, config)
            once("aug strong_aug train_backgrounds eval_shifts backgrounds gb_data", _pictures, config)
            if config.task in machines:
                once("task", _registration, config)
                continue
            spec = once(OF_THE_ENVIRONMENT, _spec, config, job.folder)
            once(f"{OF_THE_ENVIRONMENT} aug strong_aug", _augmentations, config, spec)
            if on_this_cpu:
                refuse_oversized_replay(config, spec, limit)
            once(OF_THE_NETWORKS, _networks, config, spec, size, on_this_cpu)
