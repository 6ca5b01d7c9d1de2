"""The images that show what an agent sees and attends to."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from pixelrl.agents.agent import Agent
from pixelrl.bundle import each, first, leaves, refilled
from pixelrl.core import Array, Batch
from pixelrl.encoders.small import SmallEncoder, padded_side
from pixelrl.imaging.resizing import fit
from pixelrl.imaging.sheets import curves_under_pictures, enlarge, labelled_sheet
from pixelrl.spec import EnvSpec
from pixelrl.training.diagnostics import features_of, inputs_to
from pixelrl.training.traces import Trace

SAMPLES = 3
SHOWN_MAPS = 5
ROLLOUT_SIDE = 192
ROLLOUT_PICTURES = 64
KEYPOINT_RADIUS = 3


def rows_of(stacks: Tensor) -> list[list[Array]]:
    return [list(stack) for stack in stacks.cpu().numpy()]


def heat(values: Array) -> Array:
    levels = (255 * values / max(values.max(), 1e-12)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def numbered(word: str, count: int) -> list[str]:
    return [f"{word} {number}" for number in range(1, count + 1)]


def view_sheet(views: Tensor) -> Array:
    """A row for each sample: the frames of its first view, then those of its second."""
    count, samples, frames = views[:2].shape[:3]
    columns = [f"{view}\n{frame}" for view in numbered("view", count) for frame in numbered("frame", frames)]
    return labelled_sheet(rows_of(torch.cat(list(views[:2]), dim=1)), numbered("sample", samples), columns)


def attention_sheets(stacks: Tensor, maps: Tensor | None, gradient: Tensor) -> dict[str, Array]:
    samples, sheets = numbered("sample", len(stacks)), {}
    newest, saliency = stacks[:, -1].cpu().numpy(), gradient.abs().sum((1, 4)).cpu().numpy()
    if maps is not None:
        shown = maps[:, :SHOWN_MAPS].cpu().numpy()
        rows = [[frame, *map(heat, own)] for frame, own in zip(newest, shown, strict=True)]
        sheets["encoder/feature_maps"] = labelled_sheet(rows, samples, ["frame", *numbered("map", shown.shape[1])])
    overlaid = [frame // 3 + heat(values) // 3 * 2 for frame, values in zip(newest, saliency, strict=True)]
    return sheets | {"critic/saliency": labelled_sheet([list(newest), overlaid], ["frame", "saliency"], samples)}


def suffixes(spec: EnvSpec) -> list[str]:
    """What each camera's tags end in."""
    return [f"/{part.name}" * (len(spec.images) > 1) for part in spec.images]


def maps_and_saliency(agent: Agent, stacks: Any) -> tuple[Any, Any]:
    """The encoder's maps, and the gradient of the agent's value or else of its action, for each part."""
    pixels = each(lambda part: part.to(agent.compute.device).float().requires_grad_(), stacks)
    if (value := agent.value(features := agent.policy.features(pixels))) is None:
        value = agent.policy.first_action(features).square()
    if not value.requires_grad:  # a choice among discrete actions has no gradient
        value = 0 * first(pixels).sum()
    gradients = torch.autograd.grad(value.sum(), leaves(pixels), materialize_grads=True)
    with torch.no_grad():
        return agent.encoder.maps(pixels), refilled([pixels], gradients)[0]


def pictures(agent: Agent, raw: Tensor, batch: Batch) -> dict[str, Array]:
    """TensorBoard's images, by their tags. `raw` has the batch's observations before augmentation."""
    fitted = fit(raw, batch.obs.shape[-2])
    inspected = (fitted, *maps_and_saliency(agent, fitted))
    views = {"views/weak": batch.obs, "views/target": batch.next_obs, "views/strong": batch.strong_obs}
    tagged: dict[str, Array] = {}
    for index, suffix in enumerate(suffixes(agent.spec)):
        stacks = leaves(raw)[index]
        sheets = {tag: view_sheet(leaves(shown)[index]) for tag, shown in views.items() if shown is not None}
        sheets["views/raw"] = labelled_sheet(
            rows_of(stacks), numbered("sample", len(stacks)), numbered("frame", stacks.shape[1])
        )
        sheets |= attention_sheets(*(leaves(whole)[index] for whole in inspected))
        tagged |= {tag + suffix: sheet for tag, sheet in sheets.items()}
    return tagged


def keypoints(agent: Agent, obs: Any) -> Array | None:
    """`[observations, cameras, keypoints, 2]`: each one's y and x, as shares of its picture's side."""
    layers = [part.from_keypoints for part in agent.encoder.modules() if isinstance(part, SmallEncoder)]
    if not layers:
        return None
    with inputs_to(layers) as calls:
        features_of(agent, obs)
    cameras, size, side = len(agent.spec.images), agent.policy.input_size, first(obs).shape[-2]
    found = torch.stack([torch.cat([given for _, given in calls[camera::cameras]]) for camera in range(cameras)], 1)
    # -1 and 1 are the centres of the convolution's first and last window, which is 4 pixels wide.
    pixels = 2 + (found.unflatten(-1, (-1, 2)).float().cpu().numpy() + 1) / 2 * (padded_side(size) - 4)
    return (pixels - (size - side) // 2) / side


def rollout_pictures(frames: Sequence[Array], points: Array | None = None) -> list[Array]:
    """The frames have their cameras side by side. Each keypoint keeps its colour."""
    large = [enlarge(frame, max(len(frame), ROLLOUT_SIDE)) for frame in frames]
    if points is not None:
        hues = np.linspace(0, 255, points.shape[2], endpoint=False, dtype=np.uint8)
        colours = cv2.applyColorMap(hues[:, None], cv2.COLORMAP_HSV)[:, 0].tolist()
        for picture, by_camera in zip(large, points, strict=True):
            for camera, own in enumerate(by_camera):
                for (y, x), colour in zip(np.add(own, (0, camera)) * len(picture), colours, strict=True):
                    cv2.circle(picture, (int(x), int(y)), KEYPOINT_RADIUS, colour, cv2.FILLED)
    return large[:: -(-len(large) // ROLLOUT_PICTURES)]


def value_and_reward(trace: Trace, values: Array | None) -> Array:
    rewards = np.array(trace.rewards).reshape(len(trace.rewards), -1).mean(1)
    curves = {} if values is None else {"value": (np.array(trace.steps), values)}
    curves["reward"] = (1 + np.arange(len(rewards)), rewards)
    return curves_under_pictures(dict(zip(trace.steps, trace.pictures, strict=True)), curves)
