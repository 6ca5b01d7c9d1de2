from collections import Counter

import cv2
import numpy as np
import pytest
import torch
from helpers import IMAGE, SAME, TINY, apply, weights
from hypothesis import example, given
from hypothesis import strategies as st
from kornia.color import rgb_to_grayscale
from kornia.geometry.transform import rotate
from toys import Spot

import pixelrl
from pixelrl.augment.base import from_planes, to_planes
from pixelrl.augment.compose import CATALOGUE, arguments_of, builtin, output_size
from pixelrl.augment.occluding import pictures
from pixelrl.imaging.clips import procedural_clip
from pixelrl.imaging.resizing import fit
from pixelrl.settings.expression import canonical, parse

MOVING = {"chroma_key"}


def share_changed(expression):
    stacks = IMAGE[:8, :8].expand(2000, 1, -1, -1, -1)
    return (apply(expression, stacks) != stacks).flatten(1).any(1).float().mean().item()


@pytest.mark.parametrize("name", CATALOGUE)
def test_one_draw_a_sample_from_its_own_stream(name):
    global_state, original = torch.get_rng_state(), SAME.clone()
    result = apply(name)
    assert result.dtype == torch.uint8 and result.is_contiguous()
    assert not torch.equal(result, fit(SAME, result.shape[-2])), "it changes the pixels"
    if name not in MOVING:
        assert (result[:, :1].int() - result.int()).abs().max() <= 1, "a sample's frames share the draw"
    assert (result[:1] != result).any(), "samples do not"
    assert torch.equal(result, apply(name)) and not torch.equal(result, apply(name, seed=1))
    assert torch.equal(global_state, torch.get_rng_state()) and torch.equal(original, SAME)


@pytest.mark.parametrize("name", sorted(CATALOGUE.keys() - MOVING))
def test_frames_are_never_mixed(name):
    stacks = SAME.clone()
    stacks[:, 1] = 255 - stacks[:, 1]
    result = apply(f"{name}(p=1)", stacks).int()
    assert (result[:, 0] - result[:, 2]).abs().max() <= 1
    assert (result[:, 0] - result[:, 1]).abs().float().mean() > 5


def test_none_changes_no_byte():
    assert torch.equal(apply("none"), SAME)


@pytest.mark.parametrize(
    ("expression", "padding", "size"),
    [
        ("shift(pad=1)", {"pad_width": 1, "mode": "edge"}, 10),
        ("crop(size=8)", {"pad_width": 0}, 8),
        ("translate(size=12)", {"pad_width": 2}, 12),
    ],
)
def test_every_offset_occurs_about_equally_often(expression, padding, size):
    image = IMAGE[:10, :10]
    padded = np.stack([np.pad(image[..., colour], **padding) for colour in range(3)], axis=-1)
    expected = {padded[top : top + size, left : left + size].tobytes() for top in range(3) for left in range(3)}
    counts = Counter(view.numpy().tobytes() for view in apply(expression, image.expand(4500, 1, -1, -1, -1)))
    assert counts.keys() == expected
    assert all(420 < count < 580 for count in counts.values())


def test_sizes_follow_the_image():
    assert [output_size(pixelrl.augmentation(name), 100) for name in ("crop", "translate", "shift")] == [84, 108, 100]


def test_noise_does_not_wrap_round():
    assert apply("noise", torch.zeros_like(SAME)).max() < 100 < apply("noise", torch.full_like(SAME, 255)).min()


def test_probabilities():
    assert share_changed("flip") == pytest.approx(0.2, abs=0.03)
    assert share_changed("flip(p=0.7)") == pytest.approx(0.7, abs=0.03)
    assert share_changed("oneof(flip(p=1), none, p=0.5)") == pytest.approx(0.25, abs=0.03)
    assert share_changed("flip(p=1)+flip(p=1)") == 0


def test_oneof_leaves_each_sample_in_its_place():
    numbered = torch.arange(100, dtype=torch.uint8).view(-1, 1, 1, 1, 1).expand(-1, 2, 8, 8, 3)
    assert torch.equal(apply("oneof(flip(p=1), shift, none, p=0.7)", numbered), numbered)
    assert apply("oneof(flip, shift)", numbered[:0]).shape == (0, 2, 8, 8, 3)


def test_channel_mix_gives_each_stack_one_affine_map_of_its_colours():
    ends_and_middle = torch.tensor([[100, 80, 120], [120, 100, 80], [110, 90, 100]], dtype=torch.uint8)
    stacks = ends_and_middle.repeat(200, 2, 3, 1, 1)
    result = apply("channel_mix(std=0.1)", stacks).float()
    first, second, middle = result.unbind(3)
    assert (result == result[:, :1, :1]).all() and (middle - (first + second) / 2).abs().max() <= 1
    assert (result.mean(0) - stacks[0]).abs().max() < 4 and 15 < result.std(0).mean() < 22


def test_tint_multiplies_the_grey_picture_by_one_colour_in_each_cell():
    stacks = torch.tensor([30, 60, 90], dtype=torch.uint8).repeat(200, 1, 8, 8, 1)
    cells = apply("tint(cells=2)", stacks).view(200, 2, 4, 2, 4, 3)
    assert (cells == cells[:, :, :1, :, :1]).all() and (cells[:, 0] != cells[:, 1]).float().mean() > 0.9
    assert (cells.min(), cells.max()) == (0, 120) and cells.float().mean().item() == pytest.approx(60, abs=2)
    assert not apply("tint", torch.zeros_like(SAME)).any()


def test_overlay_blends_a_folders_pictures(tmp_path):
    cv2.imwrite(str(tmp_path / "blue.PNG"), np.full((9, 20, 3), (200, 0, 0), np.uint8))
    result = apply(f"overlay(folder='{tmp_path}', alpha=0.25)", torch.zeros_like(SAME))
    assert (result == torch.tensor([0, 0, 50])).all()


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("shfit", "Did you mean 'shift'"),
        ("shift(padd=2)", "Did you mean 'pad'"),
        ("shift(pad=-1)", "greater than or equal to 0"),
        ("shift(p=2)", "probability"),
        ("shift(4)", "expected a name"),
        ("shift(pad=1, pad=2)", "twice"),
        ("shift(cutout)", "Only oneof"),
        ("oneof()", "Only oneof"),
        ("oneof(crop, shift)", "different sizes"),
        ("crop(size=40)", "larger image"),
        ("cutout(max_size=99)", "max_size"),
        ("overlay(folder=nowhere)", "no images"),
        ("shift+", "expected a name"),
        ("shift jitter", "expected '\\+'"),
        ("__import__('os').getcwd()", "Cannot read"),
        ("nowhere:Thing", "Cannot import"),
        ("toys:Spot", "takes \\(stacks, rng\\)"),
        ("oneof(" * 20 + "shift" + ")" * 20, "nested"),
        ("shift+" * 500 + "shift", "1000 characters"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes_are_named(expression, message):
    with pytest.raises(pixelrl.InputError, match=message):
        output_size(pixelrl.augmentation(expression), 32)


VALUES = st.one_of(st.integers(), st.floats(allow_nan=False), st.text("ab /+é(,", max_size=6).map(repr))
CALLS = st.builds("{}({}={})".format, st.sampled_from(["shift", "a.b:C"]), st.sampled_from(["p", "pad"]), VALUES)
EXPRESSIONS = st.recursive(
    CALLS | st.just("none"),
    lambda inner: st.builds("{} + {}".format, inner, inner) | st.builds("oneof( {} , {})".format, inner, inner),
    max_leaves=6,
)


@given(EXPRESSIONS)
def test_the_canonical_form_means_the_same(expression):
    assert parse(canonical(expression)) == parse(expression)


@given(st.text("shift()+,=p1.'\" :_é\n", max_size=25))
@example("shift(p=')")
def test_any_text_is_parsed_or_refused(text):
    try:
        calls = parse(text)
    except pixelrl.InputError as error:
        assert "Cannot read" in str(error)
    else:
        assert parse(canonical(text)) == calls


def test_the_contact_sheet_shows_every_frame_of_a_stack_under_one_draw(cli, tmp_path):
    assert cli("augment", "--task", "cheetah-run", "--aug", "cutout_colour(min_size=32, max_size=32)")[0] == 0
    sheet = cv2.imread(str(tmp_path / "augment.png"))[-9 * 98 :, -9 * 98 :]
    scenes_frames_draws = sheet.reshape(3, 3, 98, 9, 98, 3)[:, :, 1:-1, :, 1:-1].swapaxes(2, 3)
    plain, painted = scenes_frames_draws[:, :, 0], scenes_frames_draws[:, :, 1:]
    assert all(len({frame.tobytes() for frame in stack}) == 3 for stack in plain)
    assert (painted == painted[:, :1]).all() and len(np.unique(painted.reshape(-1, 3)[::97], axis=0)) == 3 * 8


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_strength_of_zero_does_nothing(name):
    doses = ["p=0", ",".join(f"{strength}=0" for strength in builtin(name).strengths)]
    for dose in filter(None, doses):
        result = apply(f"{name}({dose})")
        assert torch.equal(result, fit(SAME, result.shape[-2]))
    assert builtin(name).strengths or arguments_of(name) in ([], ["size"], ["folder", "keep_floor"])


def test_a_small_strength_is_not_taken_for_the_default():
    covered = (apply("cutout(max_size=1)", torch.full_like(SAME, 255)) == 0).flatten(2).sum(2)
    assert (covered == 3).all() and not torch.equal(apply("jitter(hue=0, contrast=0, saturation=0)"), SAME)


def test_a_run_with_no_strength_is_one_without_the_augmentation():
    short = TINY | {"frames": 40, "warmup_frames": 20}
    plain, zero = (weights(pixelrl.train(Spot, aug=aug, out=aug, **short).out) for aug in ("none", "shift(pad=0)"))
    assert all(torch.equal(plain[name], zero[name]) for name in plain)


def test_turns_and_grey_are_kornias():
    angles = torch.tensor(np.random.default_rng(0).uniform(-180, 180, len(SAME)), dtype=torch.float32)
    assert (apply("rotate").int() - from_planes(rotate(to_planes(SAME), angles))).abs().max() <= 1
    assert (
        apply("grayscale(p=1)") - 255 * rgb_to_grayscale(IMAGE.permute(2, 0, 1) / 255)[0, ..., None]
    ).abs().max() < 0.51
    quarters = {IMAGE.rot90(turns).numpy().tobytes() for turns in (1, 2, 3)}
    assert {stack[0].numpy().tobytes() for stack in apply("rot90(p=1)")} == quarters


def test_noise_is_normal_and_differs_between_samples():
    noise = apply("noise(std=0.05)", torch.full_like(SAME, 128))[:, 0].flatten(1) - 128.0
    assert noise.std().item() == pytest.approx(0.05 * 255, rel=0.02) and noise.mean().abs() < 0.2
    assert (noise.corrcoef() - torch.eye(len(noise))).abs().max() < 0.1


def test_the_default_overlay_has_edges_which_the_default_background_lacks():
    def steepest(images):
        return np.median(np.abs(np.diff(np.array(images, int), axis=1)).max((1, 2, 3)))

    clouds = [procedural_clip(np.random.default_rng(seed), 84, 1)[0] for seed in range(20)]
    assert steepest(pictures("", 84)[:20]) > 4 * steepest(clouds)
