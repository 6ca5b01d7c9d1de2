"""`pixelrl record`."""

from argparse import Namespace
from contextlib import closing

from pixelrl.cli.flags import AddCommand, path, positive
from pixelrl.errors import InputError


def record(options: Namespace) -> None:
    """Write a trained policy's episodes as demonstrations, in Minari's format."""
    if options.out.exists() and (not options.out.is_dir() or any(options.out.iterdir())):
        raise InputError(f"{options.out} exists, and record never overwrites. Choose another --out.")

    from pixelrl.backend.process import torch_threads
    from pixelrl.demonstrations.writing import write_steps
    from pixelrl.envs.episodes import play
    from pixelrl.envs.make import make_env
    from pixelrl.runs.policy import open_policy
    from pixelrl.support.numbers import score_text
    from pixelrl.support.streams import derive_seed

    stored, policy = open_policy(options.run, options.allow_imports, "task")
    setup = stored.environment
    if setup.parsed_task.kind == "function":
        raise InputError("This run's environment is a Python function or object. Wrap it in pixelrl.Recorder.")
    # With another seed, a run that learns from these episodes has not seen the scenes that it is scored on.
    setup = setup.changed(seed=derive_seed(setup.seed, "evaluation"))
    with closing(make_env(setup, "evaluation")) as env, torch_threads(1):
        returns = write_steps(options.out, env, (step for _, _, step in play(policy, [env], options.episodes)))
    print(f"{options.out}  {len(returns)} episodes  mean return {score_text(sum(returns) / len(returns))}")


def add_commands(command: AddCommand) -> None:
    recording = command("record", record)
    recording.add_argument("run", type=path, metavar="RUN", help="A run's folder, or a file from its snapshots.")
    recording.add_argument("--episodes", type=positive, default=20, metavar="N", help="By default 20.")
    recording.add_argument("--out", type=path, required=True, metavar="PATH", help="A new folder.")
    recording.add_allow_imports()
