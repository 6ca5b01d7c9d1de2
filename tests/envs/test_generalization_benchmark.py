"""DMControl-GB's four modes, on files that are laid out as its own are."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import pixelrl
from pixelrl.envs.make import make_env
from pixelrl.imaging.palettes import STORED_NAMES, USUAL_PALETTE, palette_draw, read_palettes
from pixelrl.report.results import read_study
from pixelrl.settings.resolve import resolve
from pixelrl.settings.visual_shifts import parse_shift


def open_env(shift, **settings):
    setup = resolve({"task": "cartpole-swingup", "render": "stock"} | settings).environment
    return closing(make_env(setup, "evaluation", parse_shift(shift)))


def save_palettes(path, palettes, colour=np.array, **how):
    path.parent.mkdir(exist_ok=True)
    torch.save([dict(zip(STORED_NAMES, map(colour, palette), strict=True)) for palette in palettes], path, **how)
    return path


def save_video(path, levels):
    path.parent.mkdir(parents=True, exist_ok=True)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (16, 16))
    for level in levels:
        video.write(np.full((16, 16, 3), level, np.uint8))
    video.release()


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("colour", [np.array, np.ndarray.tolist, list], ids=["arrays", "floats", "scalars"])
def test_stored_colours_are_read_exactly(tmp_path, zipped, colour):
    palettes = np.random.default_rng(0).normal(USUAL_PALETTE, 0.2, (100, 4, 3))
    path = save_palettes(tmp_path / "color_hard.pt", palettes, colour, _use_new_zipfile_serialization=zipped)
    assert np.array_equal(read_palettes(path), palettes)


def test_a_file_of_colours_is_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    torch.save([MakesAFolder()], path := tmp_path / "color_easy.pt")
    with pytest.raises(pixelrl.InputError, match="cannot be read as DMControl-GB's colours"):
        read_palettes(path)
    assert not Path("made").exists()


@pytest.mark.parametrize("damage", ["empty", "cut", "text", "tensors", "float32"])
def test_another_file_is_refused(tmp_path, damage):
    colour = {"tensors": torch.tensor, "float32": np.float32}.get(damage, np.array)
    path = save_palettes(tmp_path / "color_easy.pt", [USUAL_PALETTE] * 6, colour, _use_new_zipfile_serialization=False)
    whole = path.read_bytes()
    path.write_bytes({"empty": b"", "cut": whole[:-50], "text": b"<html>"}.get(damage, whole))
    with pytest.raises(pixelrl.InputError, match="--gb-data"):
        read_palettes(path)


# The original's stored colours move a level by 0.07 to 0.08, and by 0.14 to 0.16, on average.
@pytest.mark.parametrize(("mode", "low", "high"), [("color_easy", 0.07, 0.08), ("color_hard", 0.14, 0.16)])
def test_drawn_colours_move_as_far_as_the_originals_and_give_the_floor_one_hue(mode, low, high):
    draw, rng = palette_draw(mode, ""), np.random.default_rng(0)
    palettes = np.array([draw(rng) for _ in range(2000)])
    assert low < np.abs(palettes - USUAL_PALETTE).mean() < high
    assert palettes[:, 1] - palettes[:, 0] == pytest.approx(np.full((2000, 3), 0.1))


def test_an_episode_shows_one_of_the_stored_palettes():
    save_palettes(Path("data/color_easy.pt"), [[level] * 4 for level in np.eye(3)[:2]])
    with open_env("color_easy", gb_data="data") as env:
        floors = [env.reset(episode).frame[-1].mean(0) for episode in range(8)]
    assert {floor.argmax() for floor in floors} == {0, 1} and all(np.sort(floor)[1] < 20 for floor in floors)


def test_videos_are_taken_in_turn_by_their_numbers_and_play_past_250_pictures():
    for number in range(11):
        save_video(Path(f"data/video_hard/video{number}.avi"), [20 * number] * 280 + [250])
    with open_env("video_hard", gb_data="data", action_repeat=2, render="lean") as env:
        firsts = [env.reset(episode).frame[0, 0, 0] for episode in (0, 1, 9, 10)]
        later = [env.step(np.zeros(1)).frame[0, 0, 0] for _ in range(281)]
    assert firsts == pytest.approx([20, 40, 200, 0], abs=3)
    assert later[-3:] == pytest.approx([0, 250, 0], abs=3)


def test_a_damaged_video_is_refused_before_its_turn():
    save_video(Path("videos/video1.avi"), [0])
    Path("videos/video0.avi").write_bytes(b"not a video")
    with pytest.raises(pixelrl.InputError, match="video0"):
        open_env("video_easy", backgrounds="videos")


def test_it_scores_30_episodes_unless_told_otherwise():
    assert resolve({"eval_shifts": "colour,video_easy+light"}).eval_episodes == 30
    assert resolve({"eval_shifts": "color_easy", "eval_episodes": 4}).eval_episodes == 4
    assert resolve({"eval_shifts": "colour,paint_easy"}).eval_episodes == 10


def test_scores_on_stored_and_on_drawn_colours_stand_apart(cli, cartpole_run):
    run = Path(shutil.copytree(cartpole_run, "run"))
    save_palettes(Path("data/color_easy.pt"), [USUAL_PALETTE])
    drawn = cli("eval", run, "--shift", "color_easy")[1]
    stored = cli("eval", run, "--shift", "color_easy", "--gb-data", "data", "--eval-episodes", 2)[1]
    assert "over 30 episodes" in drawn and "Colours are drawn" in drawn
    assert "over 2 episodes" in stored and "Colours are drawn" not in stored
    assert {"color_easy (drawn colours)", "color_easy (data)"} < read_study(run)[0].scores.keys()
