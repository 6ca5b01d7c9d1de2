"""DMControl-GB's four modes, on files that are laid out as its own are."""

import colorsys
import os
import re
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


def test_each_episode_of_an_evaluation_has_the_next_video(cartpole_run):
    for number in range(10):
        save_video(Path(f"data/video_easy/video{number + 2}.avi"), [20 * number])
    run, skies = Path(shutil.copytree(cartpole_run, "run")), []
    for episodes in (1, 2, 10):  # a report's picture is of the last episode
        pixelrl.evaluate(run, shift="video_easy", gb_data="data", episodes=episodes)
        skies.append(cv2.imread(read_study(run)[0].pictures["video_easy (data)"])[0, 0, 0])
    assert skies == pytest.approx([20, 40, 0], abs=3)


def test_a_video_plays_past_250_pictures_and_loops():
    save_video(Path("data/video_hard/video0.avi"), [20] * 280 + [250])
    with open_env("video_hard", gb_data="data", action_repeat=2, render="lean") as env:
        skies = [env.step(np.zeros(1)).frame[0, 0, 0] for _ in range(281)]
    assert skies[-3:] == pytest.approx([20, 250, 20], abs=3)


def keyed_by_the_original(domain, env, floor_too):
    """It builds the model anew with green textures. Returns its picture, and where it would show the video."""
    from dm_control import mujoco
    from dm_control.suite import common

    assets = dict(common.ASSETS)
    for name in ["./common/skybox.xml"] + ["./common/materials.xml"] * floor_too:
        assets[name] = re.sub(rb'(rgb1|rgb2|markrgb)="[^"]*"', rb'\1=".2 .8 .2"', assets[name])
    ours, physics = env.simulator.physics, mujoco.Physics.from_xml_string(common.read_model(f"{domain}.xml"), assets)
    physics.model.geom_pos[:], physics.model.geom_size[:] = ours.model.geom_pos, ours.model.geom_size
    with physics.reset_context():
        physics.set_state(ours.get_state())
    picture = physics.render(84, 84, 0).copy()
    physics.free()
    hue, saturation, value = np.apply_along_axis(lambda rgb: colorsys.rgb_to_hsv(*rgb), 2, picture / 255).T
    return picture, ((hue * 360 >= 100) & (hue * 360 <= 185) & (saturation * 255 >= 80) & (value * 255 >= 70)).T


@pytest.mark.parametrize(
    ("task", "mode"),
    [("cartpole-swingup", "video_hard"), ("reacher-easy", "video_hard"), ("walker-walk", "video_easy")],
)
def test_the_green_screen_keeps_and_erases_what_the_originals_does(task, mode):
    cv2.imwrite("magenta.png", np.full((8, 8, 3), (255, 0, 255), np.uint8))
    with open_env(mode, task=task, backgrounds="magenta.png", image_size=84) as env:
        expected, keyed = keyed_by_the_original(task.partition("-")[0], env, mode == "video_hard")
        expected[keyed] = 255, 0, 255
        assert keyed.any() and (env.picture != expected).any(-1).sum() <= 3


def test_other_colours_and_lights_do_not_spoil_the_green_screen():
    cv2.imwrite("magenta.png", np.full((8, 8, 3), (255, 0, 255), np.uint8))
    shown = []
    for shift in ("video_hard", "video_hard+colour:1+light:1", "video_hard+paint_hard"):
        with open_env(shift, backgrounds="magenta.png", render="lean") as env:
            shown.append((env.picture == (255, 0, 255)).all(-1))
    assert 0.8 < shown[0].mean() < 1 and (shown[0] == shown[1]).all() and (shown[0] == shown[2]).all()


def test_scores_of_format_3_which_showed_one_video_never_join_right_ones(cartpole_run):
    save_video(Path("data/video_hard/video0.avi"), [0])
    run = Path(shutil.copytree(cartpole_run, "run"))
    for name, old, new in (
        ("config.yaml", "format_version: 4", "format_version: 3"),
        *((name, "colour", "video_easy") for name in ("config.yaml", "eval.csv", "eval_episodes.csv")),
    ):
        (run / name).write_text((run / name).read_text().replace(old, new))
    rows = "".join(f"400,video_hard,{episode},999,,,data\n" for episode in range(3))
    (run / "later_episodes.csv").write_text(f"frames,shift,episode,return,backgrounds,render,gb_data\n{rows}")

    right = pixelrl.evaluate(run, shift="video_hard", gb_data="data", episodes=1).score
    scores = read_study(run)[0].scores
    assert scores.keys() == {"none", "outdated_video_easy", "outdated_video_hard (data)", "video_hard (data)"}
    assert scores["outdated_video_hard (data)"] == 999 and scores["video_hard (data)"] == pytest.approx(right, rel=1e-3)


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
