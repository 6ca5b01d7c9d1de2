"""An evaluation during training. It has its own environments and random streams, so it changes no weight."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pixelrl.agents.agent import Agent
from pixelrl.core import Array
from pixelrl.envs.base import BaseEnv
from pixelrl.envs.episodes import Evaluation, play_episodes
from pixelrl.imaging.sheets import write_png
from pixelrl.replay.sampler import Sampler
from pixelrl.settings.config import Config
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.scores import scene
from pixelrl.support.numbers import rounded
from pixelrl.support.streams import derive_seed
from pixelrl.training import board_images
from pixelrl.training.logs import Logs


@dataclass
class Evaluator:
    config: Config
    agent: Agent
    envs: dict[VisualShift, list[BaseEnv]]
    """The unshifted one comes last, as its row must in eval.csv."""
    sampler: Sampler

    def run(self, logs: Logs, frames: int, seconds: float, heartbeat: Callable[[], None]) -> Evaluation:
        """Log an evaluation, and return the unshifted one. Nothing is written if `heartbeat` raises."""
        shown = self.config.log_images and self.config.obs == "pixels"
        results: dict[VisualShift, Evaluation] = {}
        rollouts: dict[VisualShift, list[Array]] = {shift: [] for shift in self.envs}
        for shift, envs in self.envs.items():

            def watch(env: BaseEnv, episode: int, rollout: list[Array] = rollouts[shift]) -> None:
                heartbeat()
                if shown and episode == 0:
                    rollout.append(env.picture)

            results[shift] = play_episodes(self.agent.policy, envs, self.config.eval_episodes, watch)

        for shift, result in results.items():
            each = result.returns
            mean, name = float(np.mean(each)), "" if shift == UNSHIFTED else f"_{shift}"
            logs.rows("eval_episodes.csv", [(frames, shift, i, rounded(value)) for i, value in enumerate(each)])
            summary = (frames, round(seconds, 2), shift, rounded(mean), rounded(float(np.std(each))), len(each))
            if result.success_rate is not None:
                logs.scalars({f"eval/success_rate{name}": result.success_rate}, frames)
            logs.evaluation(summary, result.success_rate)
            logs.scalars({f"eval/return{name}": mean}, frames)
            if self.config.obs == "pixels":
                write_png(
                    scene(shift, self.config.backgrounds).picture_in(RunFolder(logs.folder)),
                    self.envs[shift][0].picture,
                )
            if shown:
                logs.image(f"eval/rollout{name}", board_images.rollout_pictures(rollouts[shift]), frames)
        if shown and self.agent.updates:
            drawn = self.pictures(frames)
            for tag, picture in drawn.items():
                logs.image(tag, [picture], frames)
            first = board_images.suffixes(self.agent.spec)[0]
            write_png(logs.folder / "samples.png", drawn.get(f"views/strong{first}", drawn[f"views/weak{first}"]))
        return results[UNSHIFTED]

    def pictures(self, frames: int) -> dict[str, Array]:
        seed = derive_seed(self.config.seed, "images", frames)
        rng, viewer = np.random.default_rng(seed), self.sampler.viewer
        viewer = replace(viewer, rng=rng, strong=viewer.strong and (viewer.strong[0], rng))
        batch = replace(self.sampler, rng=rng, viewer=viewer).sample(board_images.SAMPLES)
        same_steps = replace(self.sampler, rng=np.random.default_rng(seed)).draw(board_images.SAMPLES)
        raw = self.sampler.ring.stacks(same_steps - self.sampler.ring.lanes)
        return board_images.pictures(self.agent, raw, batch)
