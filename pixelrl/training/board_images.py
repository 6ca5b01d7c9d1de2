"""The images that show what an agent sees and attends to."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from pixelrl.agents.agent import Agent
from pixelrl.bundle import each, first, leaves, refilled
from pixelrl.core import Array, Batch
from pixelrl.imaging.resizing import fit
from pixelrl.imaging.sheets import enlarge, labelled_sheet
from pixelrl.spec import EnvSpec

SAMPLES = 3
SHOWN_MAPS = 5
ROLLOUT_SIDE = 192
ROLLOUT_PICTURES = 64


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
    """The encoder's maps, and the gradient of the agent's value, for each part of the observation."""
    pixels = each(lambda part: part.to(agent.compute.device).float().requires_grad_(), stacks)
    value = agent.value(agent.policy.features(pixels)).sum()
    if not value.requires_grad:  # a choice among discrete actions has no gradient
        value = 0 * first(pixels).sum()
    gradients = torch.autograd.grad(value, leaves(pixels), materialize_grads=True)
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


def rollout_pictures(frames: list[Array]) -> list[Array]:
    stride = -(-len(frames) // ROLLOUT_PICTURES)
    return [enlarge(frame, max(len(frame), ROLLOUT_SIDE)) for frame in frames[::stride]]
