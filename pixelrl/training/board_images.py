"""The images that show what an agent sees and attends to."""

import cv2
import numpy as np
import torch
from torch import Tensor

from pixelrl.agents.agent import Agent
from pixelrl.core import Array, Batch
from pixelrl.imaging.resizing import fit
from pixelrl.imaging.sheets import contact_sheet, enlarge

SAMPLES = 4
SHOWN_MAPS = 16
ROLLOUT_PICTURES = 64


def rows_of(stacks: Tensor) -> list[list[Array]]:
    return [list(stack) for stack in stacks.cpu().numpy()]


def heat(values: Array) -> Array:
    levels = (255 * values / max(values.max(), 1e-12)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def view_pictures(batch: Batch) -> dict[str, Array]:
    """A row for each sample: the frames of its first view, then those of its second."""
    views = {"views/weak": batch.obs, "views/target": batch.next_obs, "views/strong": batch.strong_obs}
    return {
        tag: contact_sheet(rows_of(torch.cat(list(stacks[:2]), dim=1)))
        for tag, stacks in views.items()
        if stacks is not None
    }


def agent_pictures(agent: Agent, stacks: Tensor, input_size: int) -> dict[str, Array]:
    pictures = {"views/raw": contact_sheet(rows_of(stacks))}
    stacks = fit(stacks, input_size)
    maps, gradient = agent.inspect(stacks)
    if maps is not None:
        pictures["encoder/feature_maps"] = contact_sheet(
            [list(map(heat, m[:SHOWN_MAPS].cpu().numpy())) for m in maps], 48
        )
    newest, saliency = stacks[:, -1].cpu().numpy(), gradient.abs().sum((1, 4)).cpu().numpy()
    overlaid = [frame // 3 + heat(values) // 3 * 2 for frame, values in zip(newest, saliency, strict=True)]
    pictures["critic/saliency"] = contact_sheet([list(newest), overlaid])
    return pictures


def rollout_pictures(frames: list[Array]) -> list[Array]:
    stride = -(-len(frames) // ROLLOUT_PICTURES)
    return [enlarge(frame, max(len(frame), 64)) for frame in frames[::stride]]
