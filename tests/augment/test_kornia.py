"""kornia's augmentations, by name."""

import inspect
import threading
from pathlib import Path

import kornia.augmentation
import numpy as np
import pytest
import torch
from helpers import IMAGE, SAME, TINY, apply, weights
from toys import Robot, Spot

import pixelrl
from pixelrl.augment.compose import arguments_of, output_size
from pixelrl.augment.from_kornia import UNUSABLE, classes

STILL = torch.stack([IMAGE.roll(shift, 0) // (1 + shift % 2) for shift in range(8)])[:, None].repeat(1, 2, 1, 1, 1)
# For the classes that need arguments, or do nothing without them.
ARGUMENTS = {
    "CenterCrop": "size=24",
    "ColorJiggle": "hue=0.2",
    "ColorJitter": "brightness=0.4, hue=0.2",
    "Denormalize": "mean=0.1, std=0.5",
    "Normalize": "mean=0.1, std=0.5",
    "RandAugment": "n=2, m=10",
    "RandomAffine": "degrees=10, scale=(0.8, 1.2)",
    "RandomBrightness": "brightness=(0.5, 1.5)",
    "RandomContrast": "contrast=(0.5, 1.5)",
    "RandomCrop": "size=(32, 32), padding=4, padding_mode=replicate",
    "RandomFisheye": "center_x=(-0.3, 0.3), center_y=(-0.3, 0.3), gamma=(0.9, 1.0)",
    "RandomGamma": "gamma=(0.5, 2.0)",
    "RandomGaussianBlur": "kernel_size=3, sigma=(0.5, 2.0)",
    "RandomHue": "hue=(-0.2, 0.2)",
    "RandomMotionBlur": "kernel_size=3, angle=35, direction=0.5",
    "RandomResizedCrop": "size=(32, 32)",
    "RandomRotation": "degrees=30",
    "RandomRotation90": "times=(1, 3)",
    "RandomSaturation": "saturation=(0.2, 2.0)",
    "RandomShear": "shear=(-20, 20)",
    "RandomTranslate": "translate_x=(-0.2, 0.2)",
}
RESIZING = {
    "LongestMaxSize": "max_size=24",
    "PadTo": "size=(40, 40)",
    "Resize": "size=24",
    "SmallestMaxSize": "max_size=24",
}


def test_no_class_of_kornias_for_images_is_missing():
    folder = "kornia.augmentation._2d"
    public = {
        name for name, kind in inspect.getmembers(kornia.augmentation, inspect.isclass) if folder in kind.__module__
    }
    assert {name for name in public if "Base" not in name} <= classes().keys()


@pytest.mark.filterwarnings("ignore:RandomCutMixV2")
@pytest.mark.parametrize("name", sorted(classes().keys() - UNUSABLE.keys() - RESIZING.keys()))
def test_each_class_has_one_draw_a_stack_from_the_runs_stream_alone(name):
    global_state, given = torch.get_rng_state(), STILL.clone()
    augment = pixelrl.augmentation(f"kornia:{name}(p=1, {ARGUMENTS.get(name, '')})")
    result, again = (augment(given, np.random.default_rng(1)) for _ in range(2))
    assert result.dtype == torch.uint8 and result.shape[:2] == STILL.shape[:2] and not torch.equal(result, STILL)
    assert torch.equal(result[:, 0], result[:, 1]) and torch.equal(result, again)
    assert torch.equal(global_state, torch.get_rng_state()) and torch.equal(given, STILL)


def test_samples_and_calls_get_other_draws_and_frames_are_never_mixed():
    stacks, warp = SAME.clone(), "kornia:RandomPerspective(distortion_scale=0.3, p=1)"
    stacks[:, 1] = 0
    result = apply(warp, stacks)
    assert len({stack.numpy().tobytes() for stack in result}) == len(stacks) and not result[:, 1].any()
    assert torch.equal(result[:, 0], result[:, 2]) and not torch.equal(result, apply(warp, stacks, seed=1))
    assert torch.equal(apply("kornia:RandomPerspective(distortion_scale=0)"), SAME)


def test_the_pixels_and_the_default_share_are_kornias():
    stacks = IMAGE[:8, :8].expand(1000, 1, -1, -1, -1)
    result = apply("kornia:RandomVerticalFlip", stacks)
    flipped, left = ((result == expected).flatten(1).all(1) for expected in (stacks.flip(2), stacks))
    assert (flipped != left).all() and flipped.float().mean().item() == pytest.approx(0.5, abs=0.05)
    assert torch.equal(apply("kornia:RandomInvert(p=1)"), 255 - SAME)


def test_a_thread_that_draws_meanwhile_neither_disturbs_nor_is_disturbed(monkeypatch):
    alone, drawn, draw = apply("kornia:RandomGaussianNoise(std=0.1, p=1)"), [], torch.randn

    def interrupted(*args, **kwargs):
        other = threading.Thread(target=lambda: drawn.append(torch.rand(1)))
        other.start()
        other.join()
        return draw(*args, **kwargs)

    monkeypatch.setattr(torch, "randn", interrupted)
    with torch.random.fork_rng(devices=[]):
        assert torch.equal(apply("kornia:RandomGaussianNoise(std=0.1, p=1)"), alone)
    assert drawn and drawn == [torch.rand(1) for _ in drawn]


def test_a_run_resumes_exactly_and_without_allowing_imports(cli):
    short = TINY | {"task": "cartpole-swingup", "warmup_frames": 100, "max_episode_frames": 80}
    short |= {"aug": "kornia:RandomPerspective(distortion_scale=0.3)"}
    whole = weights(pixelrl.train(out="whole", frames=320, **short).out)
    cut = weights(pixelrl.train(out="cut", frames=200, **short).out)
    assert cli("train", "--resume", "--out", "cut", "--frames", 320)[0] == 0
    assert all(torch.equal(whole[name], value) for name, value in weights(Path("cut")).items())
    assert not all(torch.equal(whole[name], value) for name, value in cut.items())


def test_depth_is_moved_but_never_recoloured():
    with pytest.raises(pixelrl.InputError, match="sees only depth"):
        pixelrl.train(Robot, images="wrist", aug="kornia:RandomInvert", frames=20, **TINY)
    assert not pixelrl.augmentation("kornia:RandomPerspective+kornia:RandomErasing").changes_colours


def test_a_grid_can_ask_for_the_arguments():
    assert "distortion_scale" in arguments_of("kornia:RandomPerspective") and arguments_of("cutout_color")
    assert arguments_of("toys:Spot") == list(inspect.signature(Spot).parameters) and not arguments_of("oneof")


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("kornia:RandomPerspectiv", "Did you mean 'RandomPerspective'"),
        ("kornia:RandomPerspective(distortion=0.3)", "Did you mean 'distortion_scale'"),
        ("kornia:RandomPerspective(distortion_scale=3)", "failed.*distortion_scale"),
        ("kornia:RandomAffine", "required.*degrees"),
        ("kornia:ColorJitter(p=0.5)", "does nothing with its default"),
        ("kornia:RandomDissolving", "downloads"),
        ("kornia:RandomAffine3D(degrees=5)", "Unknown image augmentation"),
        ("kornia:ImageSequential", "Unknown image augmentation"),
        ("kornia.augmentation:RandomPerspective", "Write kornia:RandomPerspective"),
        ("kornia:RandomResizedCrop(size=(24, 24))", r"Give it the size \(32, 32\)"),
        *((f"kornia:{name}({size})", "acting would see the scene otherwise") for name, size in RESIZING.items()),
    ],
)
def test_mistakes_are_named(expression, message):
    with pytest.raises(pixelrl.InputError, match=message):
        output_size(pixelrl.augmentation(expression), 32)
