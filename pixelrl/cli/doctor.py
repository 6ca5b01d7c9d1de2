"""`pixelrl doctor`: each thing that a run needs, tried for real."""

from contextlib import closing
from pathlib import Path

import torch

from pixelrl.backend.compute import choose_compute
from pixelrl.backend.devices import describe
from pixelrl.backend.process import torch_threads, usable_cores
from pixelrl.build.agent import input_size
from pixelrl.build.memory import batch_size, memory_limit
from pixelrl.build.rehearsal import made_up_batch, make_rehearsed_agent
from pixelrl.envs.first_look import check_frames
from pixelrl.envs.make import make_env
from pixelrl.errors import TrainingError
from pixelrl.imaging.sheets import enlarge, write_png
from pixelrl.settings.config import Config
from pixelrl.support.streams import Streams


def examine(config: Config, out: Path) -> None:
    compute = choose_compute(config.machine)
    print(f"torch       {torch.__version__}")
    print(f"device      {compute.device}: {describe(compute.device)}")
    print(f"precision   {compute.precision}")
    print(f"cores       {usable_cores()}")
    print(f"memory      {memory_limit() / 1e9:.1f} GB", flush=True)
    with closing(make_env(config.environment, "evaluation", cuda_index=compute.cuda_index)) as env:
        print(f"renderer    {env.renderer}")
        check_frames(env)
        write_png(out, enlarge(env.picture, 336))
    print(f"it sees     {env.spec.describe()}")
    print(f"test frame  {out} ({config.task}, {config.pixels})", flush=True)
    with torch_threads(compute.threads):
        agent = make_rehearsed_agent(config, env.spec, input_size(config), compute, Streams(0))
        metrics = agent.update(made_up_batch(config, agent, batch_size(config)), 0)
    if not all(value.isfinite() for value in metrics.values()):
        raise TrainingError(f"An update on {compute.device} gave NaN or infinity. Try --device cpu.")
    print(f"an update   works, by {agent.computed_by}")
