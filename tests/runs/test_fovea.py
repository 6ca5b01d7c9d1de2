"""The fovea is the policy's own first step: whatever hands it a picture hands it an undistorted one."""

import minari
import numpy as np
import onnxruntime
import pytest
from helpers import CARTPOLE

import pixelrl
from pixelrl.imaging.fovea import foveated
from pixelrl.settings.resolve import resolve
from pixelrl.spec import Fovea

MAGNIFIED = CARTPOLE | {"fovea": 2, "frames": 240}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return pixelrl.train(**MAGNIFIED, out=tmp_path_factory.mktemp("fovea") / "run").out


def brightness_of_a_dot(row, column):
    picture = np.zeros((96, 96, 3), np.uint8)
    picture[row : row + 6, column : column + 6] = 255
    return foveated(picture, Fovea(2, 96), 32)[..., 0].sum() / 255


def test_the_centre_covers_four_times_the_area_and_the_rim_stays_in_view():
    evenly_shrunk = 4
    assert brightness_of_a_dot(45, 45) == pytest.approx(4 * evenly_shrunk, rel=0.05)
    assert 0.25 < brightness_of_a_dot(0, 90) / evenly_shrunk < 0.35


@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_plain_picture_keeps_its_level(level):
    assert (foveated(np.full((2, 84, 84, 3), level, np.uint8), Fovea(1.7, 84), 32) == level).all()


def test_onnx_takes_the_undistorted_picture(run, cli):
    assert cli("export", run)[0] == 0
    session, policy = onnxruntime.InferenceSession(run / "policy.onnx"), pixelrl.load(run)
    assert "32 x 32" in session.get_modelmeta().custom_metadata_map["resizing"]
    assert "32 x 32" in policy.expects["pictures"]
    picture = np.random.default_rng(1).integers(256, size=(32, 32, 3), dtype=np.uint8)
    (action,) = session.run(None, {"obs": np.stack([picture] * 3)[None]})
    assert action[0] == pytest.approx(policy.act(picture), abs=1e-5)


def test_recorded_frames_are_not_magnified_twice_nor_given_to_a_run_without_a_fovea(run, cartpole_run, cli):
    for name, teacher in (("magnified-v0", run), ("plain-v0", cartpole_run)):
        assert cli("record", teacher, "--episodes", 1, "--out", name)[0] == 0
    rings = []

    class Look(pixelrl.Callback):
        def on_start(self, run):
            rings.append(run.learner.feed.demonstrations.ring.read(0, 1)["frames"][0].numpy().copy())
            return True

    pixelrl.train(**MAGNIFIED, demonstrations="magnified-v0", callbacks=[Look()])
    (stored,) = (
        each for name, each in minari.MinariDataset("magnified-v0/data")[0].observations.items() if each.ndim > 2
    )
    np.testing.assert_array_equal(rings[0], stored[0])
    with pytest.raises(pixelrl.InputError, match="--vectors or --fovea"):
        pixelrl.train(**CARTPOLE, demonstrations="magnified-v0")
    with pytest.raises(pixelrl.InputError, match="Give --fovea 1"):
        pixelrl.train(**MAGNIFIED, demonstrations="plain-v0")


@pytest.mark.parametrize("setting", ["init_from", "encoder_from"])
def test_weights_that_learnt_with_another_fovea_are_refused(run, setting):
    with pytest.raises(pixelrl.InputError, match="--fovea 2"):
        pixelrl.train(**CARTPOLE, **{setting: run})


@pytest.mark.parametrize(
    ("given", "drawn_and_fovea"),
    [
        ({}, (84, 2)),
        ({"task": "reacher-hard"}, (84, 1)),
        ({"task": "quadruped-fetch"}, (84, 1)),
        ({"camera": "egocentric"}, (84, 1)),
        ({"image_size": 56}, (84, 1.5)),
        ({"image_size": 128}, (128, 1)),
        ({"image_size": 64, "fovea": 2}, (128, 2)),
        ({"render_size": 0}, (32, 1)),
        ({"obs": "state"}, (32, 1)),
        ({"preset": "ablation"}, (84, 1)),
    ],
    ids=str,
)
def test_the_default_fovea_gives_way_to_other_cameras_and_sizes(given, drawn_and_fovea):
    config = resolve({"task": "quadruped-walk"} | given)
    assert (config.drawn_size, config.fovea) == drawn_and_fovea


def test_a_picture_too_small_to_magnify_is_refused():
    with pytest.raises(pixelrl.InputError, match="needs a picture of 64 px"):
        resolve({"fovea": 2, "render_size": 48})
