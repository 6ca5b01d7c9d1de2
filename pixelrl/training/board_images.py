"""The images that show what an agent sees and attends to."""

import cv2
import numpy as np
import torch
from torch import Tensor

from pixelrl.agents.agent import Agent
from pixelrl.core import Array, Batch
from pixelrl.imaging.resizing import fit
from pixelrl.imaging.sheets import enlarge, labelled_sheet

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


def view_pictures(batch: Batch) -> dict[str, Array]:
    """A row for each sample: the frames of its first view, then those of its second."""
    views = {"views/weak": batch.obs, "views/target": batch.next_obs, "views/strong": batch.strong_obs}
    count, samples, frames = batch.obs[:2].shape[:3]
    columns = [f"{view}\n{frame}" for view in numbered("view", count) for frame in numbered("frame", frames)]
    return {
        tag: labelled_sheet(rows_of(torch.cat(list(stacks[:2]), dim=1)), numbered("sample", samples), columns)
        for tag, stacks in views.items()
        if stacks is not None
    }


def agent_pictures(agent: Agent, stacks: Tensor, input_size: int) -> dict[str, Array]:
    samples = numbered("sample", len(stacks))
    pictures = {"views/raw": labelled_sheet(rows_of(stacks), samples, numbered("frame", stacks.shape[1]))}
    stacks = fit(stacks, input_size)
    maps, gradient = agent.inspect(stacks)
    newest, saliency = stacks[:, -1].cpu().numpy(), gradient.abs().sum((1, 4)).cpu().numpy()
    if maps is not None:
        shown = maps[:, :SHOWN_MAPS].cpu().numpy()
        rows = [[frame, *map(heat, each)] for frame, each in zip(newest, shown, strict=True)]
        pictures["encoder/feature_maps"] = labelled_sheet(rows, samples, ["frame", *numbered("map", shown.shape[1])])
    overlaid = [frame // 3 + heat(values) // 3 * 2 for frame, values in zip(newest, saliency, strict=True)]
    pictures["critic/saliency"] = labelled_sheet([list(newest), overlaid], ["frame", "saliency"], samples)
    return pictures


def rollout_pictures(frames: list[Array]) -> list[Array]:
    stride = -(-len(frames) // ROLLOUT_PICTURES)
    return [enlarge(frame, max(len(frame), ROLLOUT_SIDE)) for frame in frames[::stride]]
