from contextlib import closing

import cv2
import numpy as np
import pytest
import torch
from helpers import SAME, apply
from PIL import Image

from pixelrl.envs.make import make_env
from pixelrl.errors import InputError
from pixelrl.settings.resolve import resolve
from pixelrl.settings.visual_shifts import UNSHIFTED, parse_shift

BLACK = torch.zeros_like(SAME)


@pytest.mark.parametrize("task", ["walker-walk", "cheetah-run", "ball_in_cup-catch"])
@pytest.mark.parametrize("render", ["lean", "coarse"])
def test_keying_a_frame_comes_close_to_rendering_it_before_that_picture(tmp_path, task, render):
    cv2.imwrite(str(tmp_path / "green.png"), np.full((8, 8, 3), (60, 200, 20), np.uint8))
    config, frames = resolve({"task": task, "render": render, "backgrounds": str(tmp_path)}), []
    for shift in (UNSHIFTED, parse_shift("clips_hard")):
        with closing(make_env(config.environment, "evaluation", shift)) as env:
            frames.append(torch.from_numpy(env.stack[-1]))
    plain, rendered = frames
    keyed = apply(f"chroma_key(folder='{tmp_path}')", plain[None, None])[0, 0]
    error, body = (keyed.float() - rendered).abs(), rendered[..., 1] < 190
    assert error.mean() < 3 and body.any() and error[body].mean() < 25


def test_most_drawn_backdrops_move_and_few_are_alike():
    shown = apply("chroma_key", BLACK[:1].expand(200, -1, -1, -1, -1))
    assert (shown[:, 0] != shown[:, -1]).flatten(1).any(1).float().mean() > 0.8
    assert len({stack.numpy().tobytes() for stack in shown}) > 180


def test_a_stack_shows_consecutive_pictures_of_one_clip_and_an_image_stands_still(tmp_path):
    first, *rest = (Image.new("RGB", (8, 8), (level,) * 3) for level in (10, 20, 30, 40))
    first.save(tmp_path / "clip.gif", save_all=True, append_images=rest)
    Image.new("RGB", (8, 8), (99,) * 3).save(tmp_path / "still.png")
    shown = apply(f"chroma_key(folder='{tmp_path}')", BLACK)[:, :, 0, 0, 0]
    assert set(map(tuple, shown.tolist())) == {(10, 20, 30), (20, 30, 40), (99, 99, 99)}


def test_a_body_stays_in_the_frame_that_it_was_in():
    stacks, orange = BLACK.clone(), torch.tensor([224, 160, 104], dtype=torch.uint8)
    stacks[:, 1] = orange
    result = apply("chroma_key", stacks)
    assert (result[:, 1] == orange).all() and torch.equal(result[:, ::2], apply("chroma_key", BLACK)[:, ::2])


@pytest.mark.parametrize("task", ["gym:toys:Spot-v0", "reach_duplo"])
def test_keying_is_refused_where_the_scene_has_no_such_backdrop(task):
    setup = resolve({"task": task}).environment
    for keying in (setup.changed(aug="shift+oneof(tint,chroma_key)"), setup.changed(strong_aug="chroma_key(p=0.5)")):
        with pytest.raises(InputError, match="Use overlay"):
            make_env(keying, "training")


def test_some_stacks_keep_all_below_a_horizon():
    blue = torch.tensor([20, 40, 60], dtype=torch.uint8).repeat(400, 3, 16, 16, 1)
    result, whole = apply("chroma_key(keep_floor=0.25)", blue), apply("chroma_key", blue)
    kept, keyed = ((result == other).movedim(2, 1).flatten(2).all(2) for other in (blue, whole))
    assert (kept | keyed).all() and (kept[:, 1:] >= kept[:, :-1]).all() and not kept[:, :4].any()
    assert kept[:, -1].float().mean().item() == pytest.approx(0.25, abs=0.06)
