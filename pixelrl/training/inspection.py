"""Looking into the agent at an evaluation. It draws from a random stream of its own, and changes no weight."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pixelrl.backend.devices import seed_generators
from pixelrl.backend.process import torch_threads
from pixelrl.bundle import each, leaves
from pixelrl.core import Array, Batch, Needs
from pixelrl.imaging.resizing import fit
from pixelrl.imaging.sheets import write_png
from pixelrl.replay.draws import Drawer
from pixelrl.support.streams import derive_seed
from pixelrl.training import board_images, diagnostics
from pixelrl.training.diagnostics import Figures, features_of, values_of
from pixelrl.training.loop import Trainer
from pixelrl.training.traces import Trace, Traces

SAMPLES = 128
"""From the replay. The features' rank cannot be higher."""
MOST_AUGMENTED = 64
FEWEST_FRAMES = 1000
"""A trial that is shorter, and wants no images, is not held up by figures that would say nothing yet."""


class Inspection:
    def __init__(self, run: Trainer, seed: int) -> None:
        self.run, self.agent, self.seed = run, run.agent, derive_seed(seed, "images", run.frames)
        self.ring, self.sampler = run.learner.feed.ring, run.learner.feed.sampler
        self.rng = np.random.default_rng(self.seed)

    def log(self, traces: dict[str, Traces], with_images: bool) -> None:
        """`traces` has each shift's, by what its tags end in."""
        run, device = self.run, self.agent.compute.device
        if run.frames < FEWEST_FRAMES and not with_images:
            return
        with_images &= bool(self.agent.spec.images)
        # On one thread, so that no figure depends on their number. A user's network may draw from PyTorch.
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            seed_generators(device, self.seed)
            with torch.no_grad(), torch_threads(1):
                values = {episode: self._values_along(trace) for episode, trace in traces[""].items()}
                if run.updates:
                    figures = self._figures_of_episodes(traces[""], values) | self._figures()
                    run.logs.diagnostics(figures, run.frames, run.updates)
                if with_images:
                    self._log_rollouts(traces, values[0])
            if with_images and run.updates:
                self._log_what_the_agent_sees()

    def _observations_of(self, trace: Trace) -> Any:
        obs = trace.observations(self.ring.last_actions, self.agent.policy.numbered_from)
        return each(torch.from_numpy, obs)

    def _values_along(self, trace: Trace) -> Array | None:
        return values_of(self.agent, features_of(self.agent, self._observations_of(trace)))

    def _stacks_before(self, steps: Array) -> Any:
        numbers = steps - self.ring.lanes
        return self.sampler.remembering(self.ring, self.ring.stacks(numbers), numbers)

    def _batch_of(self, steps: Array) -> Batch:
        usual, rng = self.sampler.viewer.at(self.run.frames), self.rng
        viewer = replace(usual, rng=rng, strong=usual.strong and (usual.strong[0], rng))
        return next(replace(self.sampler, viewer=viewer, needs=Needs()).batches(self.ring, steps[None]))

    def _figures_of_episodes(self, traces: Traces, values: dict[int, Array | None]) -> Figures:
        writer, compared = self.run.learner.writer, []
        for episode, trace in sorted(traces.items()):
            if (own := values[episode]) is not None:
                by_member = writer.as_stored(np.array(trace.rewards)).reshape(len(trace.rewards), -1)
                rewards = by_member.mean(1) / writer.reward_scale.divisor
                compared.append(
                    diagnostics.promised_and_earned(trace.steps, own, rewards, self.sampler.discounts, trace.terminated)
                )
        figures = diagnostics.saturation_figures(self.agent, np.concatenate([t.actions for t in traces.values()]))
        if compared:
            promised, earned = np.concatenate(compared, axis=1).mean(1)
            figures |= {"value/predicted": promised, "value/earned": earned}
        return figures

    def _figures(self) -> Figures:
        agent, ring, cameras = self.agent, self.ring, len(self.agent.spec.images)
        steps = Drawer(ring, self.rng).draw(SAMPLES)
        obs, few = self._stacks_before(steps), min(agent.setup.learning.batch_size, MOST_AUGMENTED)
        features = features_of(agent, obs)
        fitted = fit(obs[:few], agent.policy.input_size) if cameras else obs[:few]
        figures = diagnostics.optimiser_figures(agent)
        figures |= diagnostics.exploration_figures(agent, features, self.run.frames, self.rng)
        figures |= diagnostics.dormant_figures(agent, fitted.to(agent.compute.device), features)
        if cameras:
            figures |= diagnostics.frame_figures(leaves(obs)[:cameras], leaves(ring.stacks(steps))[:cameras])
            figures |= diagnostics.feature_figures(features[:, : agent.layout.image_features])
        is_augmented = agent.setup.augmented and not self.sampler.viewer.has_ended(self.run.frames)
        if is_augmented or self.sampler.viewer.strong:
            batch = self._batch_of(steps[:few])
            views = {"": batch.obs if is_augmented else None, "strong_": batch.strong_obs}
            seen = {prefix: features_of(agent, view[0]) for prefix, view in views.items() if view is not None}
            figures |= diagnostics.augmentation_figures(agent, features[:few], seen)
        return figures

    def _log_rollouts(self, traces: dict[str, Traces], values: Array | None) -> None:
        for suffix, episodes in traces.items():
            keypoints = board_images.keypoints(self.agent, self._observations_of(episodes[0]))
            pictures = board_images.rollout_pictures(episodes[0].pictures, keypoints)
            self.run.logs.image(f"eval/rollout{suffix}", pictures, self.run.frames)
        self.run.log_image("eval/value_and_reward", board_images.value_and_reward(traces[""][0], values))

    def _log_what_the_agent_sees(self) -> None:
        run, steps = self.run, Drawer(self.ring, self.rng).draw(board_images.SAMPLES)
        drawn = board_images.pictures(self.agent, self._stacks_before(steps), self._batch_of(steps))
        for tag, picture in drawn.items():
            run.log_image(tag, picture)
        first = board_images.suffixes(self.agent.spec)[0]
        write_png(run.out / "samples.png", drawn.get(f"views/strong{first}", drawn[f"views/weak{first}"]))
