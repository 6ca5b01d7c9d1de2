"""Each operation's twin against its PyTorch reference. scripts/check_operations.sh runs this file on other builds."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from twins import kernels

from pixelrl.agents.losses import info_nce, quantile_huber, squared_error
from pixelrl.agents.targets import pooled_and_sorted
from pixelrl.augment import geometric, photometric  # noqa: F401 - importing them lists their operations
from pixelrl.augment.compose import augmentation
from pixelrl.backend.kernels import in_use
from pixelrl.backend.operation import OPERATIONS
from pixelrl.backend.precision import products_in
from pixelrl.backend.twins.verified import VERIFIED
from pixelrl.encoders import small
from pixelrl.encoders.conv import DeepEncoder
from pixelrl.encoders.momentum import polyak
from pixelrl.networks.actors import squashed_gaussian
from pixelrl.networks.mlp import MLP, Layout, projection
from pixelrl.networks.optimiser import adam
from pixelrl.networks.soap import Rotated, rotated_adam

CPU = torch.device("cpu")


def learning(*shape, scale=1):
    return (scale * torch.randn(shape)).requires_grad_()


def with_biases(module):
    """With none, a flat window sums to 0, and rounding picks its side of the ReLU."""
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter, std=0.1)
    return module


def stacks(images, frames, side):
    """The C++ skips what does not move. From stack to stack, no value changes, or a few do, or all."""
    levels = torch.randint(256, (images, frames, side, side, 3), dtype=torch.uint8)
    shares = torch.tensor([1, 0.003, 0.02, 0])[torch.arange(images) % 4].view(-1, 1, 1, 1, 1)
    return levels.where(torch.rand(levels.shape) < shares, levels[:, -1:])


# A case gives a function without arguments, and the tensors whose gradients count.
def mlp(inputs, width, outputs, members=0, depth=2, layer_norm=True, fixed=False, action=None):
    layout = Layout(0, 0, width, layer_norm, False)
    network = with_biases(MLP(layout, inputs[-1] + (action[1] if action else 0), outputs, members, depth))
    given = [learning(*inputs).requires_grad_(not fixed), *([learning(*action)] if action else [])]
    network.requires_grad_(not fixed)
    return partial(network, *given), [each for each in (*given, *network.parameters()) if each.requires_grad]


def convolution(images, frames, side, channels, patch):
    kernel, bias = learning(channels, frames, 4, 4, 3, scale=0.05), learning(channels, scale=0.1)
    return partial(small.motion_convolution, stacks(images, frames, side), kernel, bias, 16.0, patch), [kernel, bias]


def read_out(images, grid, patch, channels, points, patch_channels, branch):
    sizes = [(patch**2 * channels, patch_channels), (2 * points, branch), (grid**2 * patch_channels, branch)]
    layers = nn.ModuleList([nn.Linear(channels, points, bias=False), *(nn.Linear(*pair) for pair in sizes)])
    maps, places = learning(images, grid, grid, patch, patch, channels), torch.rand((grid * patch) ** 2, 2)
    return partial(small.read_out, maps, places, 4.0, *layers), [maps, *layers.parameters()]


def shifted_scene(images, frames, side):
    """The C++ computes equal windows once. These are crops of one scene, each with a small thing of its own."""
    scene = torch.randint(256, (side + 4, side + 4, 3), dtype=torch.uint8)
    crops = torch.stack([scene[y : y + side, x : x + side] for y, x in torch.randint(5, (images, 2))])
    crops = crops.unsqueeze(1).repeat(1, frames, 1, 1, 1)
    for stack, (y, x) in zip(crops, torch.randint(side, (images, 2)), strict=True):
        stack[-1, y : y + 3, x : x + 3] = 255
    return crops


def deep(images, frames, side, pixels=stacks):
    encoder = with_biases(DeepEncoder((frames, side, side, 3)))
    return partial(encoder, pixels(images, frames, side)), list(encoder.parameters())


def trunk(rows, inputs, outputs, features_learn=True, weights_learn=True):
    """From column to column, the features go from all being zero to none being so."""
    features = torch.randn(rows, inputs) * (torch.rand(rows, inputs) < torch.linspace(0, 1, inputs))
    linear = nn.Linear(inputs, outputs).requires_grad_(weights_learn)
    leaves = [features.requires_grad_(features_learn), *linear.parameters()]
    return partial(projection, features, linear), [each for each in leaves if each.requires_grad]


def gaussian(rows, actions, scale):
    outputs = learning(rows, 2 * actions, scale=scale)
    return partial(squashed_gaussian, outputs, torch.randn(rows, actions), -1.5, 3.5), [outputs]


def loss(function, estimates, targets, *numbers):
    estimate = learning(*estimates, scale=2)
    return partial(function, estimate, 2 * torch.randn(targets), *numbers), [estimate]


def sorting(*shape):
    return partial(pooled_and_sorted, torch.randn(shape).round(decimals=1)), []  # with ties


def in_place(step, lists):
    tensors = [[torch.rand(size) for size in (1, 37, 40_000)] for _ in range(lists)]
    tensors = [[*each, torch.rand(5, 4, 3, 3).to(memory_format=torch.channels_last)] for each in tensors]

    def moved():
        step(copies := copy.deepcopy(tensors))
        return tuple(new - old for pair in zip(copies, tensors, strict=True) for new, old in zip(*pair, strict=True))

    return moved, []


def rotating(*matrices):
    """Each matrix is given by its members, its rows, its columns, and whether each of those two has axes."""

    def axes(members, size, wanted):
        return torch.linalg.qr(torch.randn(members, size, size)).Q.contiguous() if wanted else None

    given = [
        Rotated(
            *torch.rand(4, members, rows, columns), axes(members, rows, by_rows), axes(members, columns, by_columns)
        )
        for members, rows, columns, by_rows, by_columns in matrices
    ]

    def moved():
        rotated_adam(copies := copy.deepcopy(given), torch.tensor(3.0), torch.tensor(0.1), 0.8, 0.9, 1e-3)
        return tuple(new[at] - old[at] for new, old in zip(copies, given, strict=True) for at in (0, 2, 3))

    return moved, []


# Odd sizes reach the last, partial vector and tile of every loop.
CASES = {
    "perceptrons of the default sizes": partial(mlp, (64, 96), 256, 32, members=2, action=(32, 6)),
    "perceptrons of odd sizes": partial(mlp, (7, 13), 37, 19, members=3),
    "perceptrons alone": partial(mlp, (41, 5), 20, 3, depth=1),
    "perceptrons of one row": partial(mlp, (1, 96), 64, 2),
    "perceptrons with inputs of their own, unnormalised": partial(mlp, (2, 9, 11), 24, 1, 2, 3, layer_norm=False),
    "perceptrons that do not learn": partial(mlp, (19, 11), 24, 4, members=2, fixed=True, action=(19, 3)),
    "with_edge_repeated": lambda: (partial(small.with_edge_repeated, stacks(11, 3, 21), 26), []),
    "motion_convolution of the default sizes": partial(convolution, 19, 3, 32, 32, 3),
    "motion_convolution as a plain image": partial(convolution, 5, 4, 16, 48, 1),
    "motion_convolution of one frame": partial(convolution, 1, 1, 10, 16, 2),
    "read_out of the default sizes": partial(read_out, 45, 5, 3, 32, 16, 32, 48),
    "read_out of odd sizes": partial(read_out, 7, 2, 2, 7, 21, 5, 11),
    "read_out of one image": partial(read_out, 1, 1, 3, 16, 8, 32, 48),
    "deep_convolutions at 84 px": partial(deep, 5, 3, 84),
    "deep_convolutions at their smallest": partial(deep, 1, 1, 15),
    "deep_convolutions of odd sizes": partial(deep, 10, 2, 37),
    "deep_convolutions of one scene": partial(deep, 22, 2, 33, shifted_scene),
    "projection of the default sizes": partial(trunk, 32, 39_200, 50),
    "projection of odd sizes": partial(trunk, 37, 65 * 32, 7),
    "projection of features that do not learn": partial(trunk, 33, 4096, 50, features_learn=False),
    "projection that does not learn": partial(trunk, 33, 4096, 50, weights_learn=False),
    "squashed_gaussian": partial(gaussian, 7, 3, 1),
    "squashed_gaussian at saturation": partial(gaussian, 32, 6, 15),
    "quantile_huber of the default sizes": partial(loss, quantile_huber, (2, 2, 32, 1, 32), (32, 1, 62)),
    "quantile_huber of odd sizes": partial(loss, quantile_huber, (3, 7, 2, 19), (7, 2, 5)),
    "info_nce": partial(loss, info_nce, (3, 7, 19), (3, 7, 19), 0.1),
    "info_nce when cold": partial(loss, info_nce, (2, 32, 96), (2, 32, 96), 0.005),
    "pooled_and_sorted": partial(sorting, 3, 35, 2, 19),
    "squared_error": partial(loss, squared_error, (2, 3, 7, 2, 1), (7, 2, 1)),
    "adam": partial(in_place, lambda each: adam(each, torch.tensor(3.0), torch.tensor(0.1), 0.8, 0.9, 1e-3), 4),
    "rotated_adam of the default sizes": partial(rotating, (2, 128, 128, True, True), (1, 48, 800, True, False)),
    "rotated_adam of odd sizes": partial(
        rotating, (3, 7, 37, True, True), (1, 33, 16, False, True), (1, 2, 3, True, False)
    ),
    "polyak": partial(in_place, lambda each: polyak(targets=each[0], sources=each[1], tau=0.2), 2),
}


def outputs_and_gradients(case, twins, dtype=torch.float32):
    torch.manual_seed(0)
    function, leaves = CASES[case]()
    with in_use(twins), products_in(dtype, CPU):
        outputs = function()
        with torch.no_grad():
            torch.testing.assert_close(function(), outputs, rtol=0, atol=0 if twins else 0.1)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    slopes = [torch.randn(each.shape).to(each.dtype) for each in outputs]
    gradients = torch.autograd.grad(outputs, leaves, slopes) if leaves else ()
    assert not twins or (twins.used, twins.declined) == ({case.split()[0]}, set())
    return [each.detach().float() for each in (*outputs, *gradients)]


def largest_error(results, expected):
    return max((ours - theirs).norm() / (theirs.norm() + 1e-9) for ours, theirs in zip(results, expected, strict=True))


@pytest.mark.parametrize("target", [None, ""], ids=["widest vectors", "narrowest vectors"])
@pytest.mark.parametrize("case", CASES)
def test_a_twin_gives_its_references_values_and_gradients(case, target):
    # Through Winograd's points a sum next to 0 can end on the other side of a ReLU, which changes a gradient.
    tolerance = 3e-3 if case.startswith("deep") else 1e-4
    assert (
        largest_error(outputs_and_gradients(case, kernels(target=target)), outputs_and_gradients(case, None))
        < tolerance
    )


@pytest.mark.parametrize("case", [case for case in CASES if case.startswith(("perc", "motion", "read", "deep", "rot"))])
def test_so_it_does_in_bfloat16_but_for_rounding(case):
    twins = kernels(torch.bfloat16)
    if case.startswith("deep") and not twins.reduced.has("deep_convolutions"):
        pytest.skip("needs a CPU with bfloat16")
    results = outputs_and_gradients(case, twins, torch.bfloat16)
    assert largest_error(results, outputs_and_gradients(case, None, torch.bfloat16)) < 0.1
    assert largest_error(results, outputs_and_gradients(case, None)) > 1e-4


@pytest.mark.parametrize("case", CASES)
def test_threads_change_no_bit(case):
    one, three = (outputs_and_gradients(case, kernels(threads=threads)) for threads in (1, 3))
    torch.testing.assert_close(one, three, rtol=0, atol=0)


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_has_a_case_and_a_twin_written_for_todays_code(name):
    assert name in {case.split()[0] for case in CASES} | AUGMENTATIONS.keys()
    assert OPERATIONS[name].fingerprint == VERIFIED[name], "run scripts/verify_twins.py"


@pytest.mark.parametrize(
    ("constant", "value"),
    [
        ("KEYPOINTS", 8),
        ("KEYPOINTS", 19),
        ("PATCH", 2),
        ("PATCH_CHANNELS", 7),
        ("BRANCH_FEATURES", 5),
        ("SHARPNESS", 1.0),
        ("CONTRAST", 5.0),
    ],
)
def test_the_small_encoders_constants_reach_the_twins(constant, value, monkeypatch):
    monkeypatch.setattr(small, constant, value)
    torch.manual_seed(0)
    encoder, images, twins = with_biases(small.SmallEncoder((3, 21, 21, 3), 16)), stacks(6, 3, 21), kernels()
    with in_use(twins):
        features = encoder(images)
    assert twins.used >= {"motion_convolution", "read_out"}
    torch.testing.assert_close(features, encoder(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "edit",
    [
        lambda encoder: setattr(encoder.rest[1], "padding", (1, 1)),
        lambda encoder: encoder.rest.append(nn.Conv2d(32, 32, 1)),
        lambda encoder: encoder.rest.insert(1, nn.Tanh()),
        lambda encoder: nn.utils.parametrizations.weight_norm(encoder.rest[0]),
        lambda encoder: encoder.first.register_forward_hook(lambda *_: None),
    ],
)
def test_layers_that_a_twin_was_not_written_for_go_through_pytorch(edit):
    encoder, twins = DeepEncoder((1, 20, 20, 3)), kernels()
    edit(encoder)
    with in_use(twins):
        encoder(stacks(1, 1, 20))
    assert (twins.used, twins.declined) == (set(), {"deep_convolutions"})


def test_the_deep_encoder_tells_apart_images_that_differ_in_any_one_byte():
    torch.manual_seed(0)
    encoder, shape = with_biases(DeepEncoder((2, 17, 17, 3))), (-1, 2, 17, 17, 3)
    images = (128 * torch.eye(2 * 17 * 17 * 3, dtype=torch.uint8)).view(shape)
    with in_use(kernels()):
        features = encoder(images)
    torch.testing.assert_close(features, encoder(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize("sizes", [(1, 4096, 50), (32, 2048, 50), (32, 4100, 50), (32, 4096, 51)])
def test_projections_of_other_sizes_than_a_deep_trunks_go_through_pytorch(sizes):
    with in_use(twins := kernels()):
        trunk(*sizes)[0]()
    assert (twins.used, twins.declined) == (set(), {"projection"})


@pytest.mark.parametrize(("rows", "width"), [(256, 2048), (4096, 256)])
def test_large_perceptrons_go_through_pytorch_which_is_quicker(rows, width):
    with in_use(twins := kernels()):
        mlp((rows, 4), width, 1, depth=1)[0]()
    assert (twins.used, twins.declined) == (set(), {"perceptrons"})


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((torch.ones(1, 2, 3), torch.ones(2, 2)), r"tensor 2 must have 4-byte elements and the shape \[2, 3\]"),
        ((torch.ones(6), torch.ones(6)), "tensor 1 must have"),
        ((torch.ones(1, 2, 3, dtype=torch.uint8), torch.ones(2, 3)), "tensor 1 must have"),
        ((torch.ones(1, 2, 3, dtype=torch.int32), torch.ones(2, 3)), "contiguous CPU tensors"),
        ((torch.ones(3, 2).T, torch.ones(2, 3)), "contiguous CPU tensors"),
        ((torch.ones(1, 2, 3), None), "absent"),
        ((torch.ones(1, 2, 3),), "too few tensors"),
        ((torch.ones(1, 2, 3), torch.ones(2, 3), 1.0), "too many"),
    ],
)
def test_the_cpp_checks_what_it_is_given(arguments, problem):
    with pytest.raises(ValueError, match=problem):
        kernels().exact.call("pooled_and_sorted", *arguments)


@pytest.mark.parametrize("pad", [1, 3, 20])
def test_shifted_stacks_repeat_the_edge_and_stay_inside_the_ring(pad):
    torch.manual_seed(0)
    ring, slots, moves = stacks(9, 1, 16)[:, 0], torch.randint(9, (70, 3)), torch.randint(-pad, pad + 1, (2, 70))
    shift = partial(kernels(threads=2).exact.call, "shifted_stacks", ring)
    shift(slots, moves, shifted := ring.new_empty(70, 3, 16, 16, 3))
    padded = np.pad(ring[slots].numpy(), [(0, 0), (0, 0), (pad, pad), (pad, pad), (0, 0)], mode="edge")
    assert np.array_equal(
        shifted, [each[:, y : y + 16, x : x + 16] for each, (y, x) in zip(padded, moves.T + pad, strict=True)]
    )
    with pytest.raises(ValueError, match="outside the ring"):
        shift(slots + 1, moves, shifted)


AUGMENTATIONS = {
    "blended": ["intensity", "noise(std=0.3)", "overlay"],
    "blurred": ["blur", "blur(sigma=9)"],
    "convolved": ["conv"],
    "jittered": ["jitter", "jitter(hue=0, contrast=1)", "grayscale(p=1)"],
    "keyed": ["chroma_key", "chroma_key(keep_floor=0.7)"],
    "mixed": ["channel_mix", "channel_mix(std=2)"],
    "tinted": ["tint", "tint(cells=1)", "tint(cells=40)"],
    "warped": ["rotate", "pad_resize", "rot90(p=1)"],
    "without_frequencies": ["frequency_mask", "frequency_mask(width=0.5)"],
}


@pytest.mark.parametrize("sizes", [(19, 3, 32), (9, 1, 21), (3, 2, 16)], ids=str)
@pytest.mark.parametrize(
    ("name", "expression"), [(name, each) for name, listed in AUGMENTATIONS.items() for each in listed]
)
def test_an_augmentations_twin_gives_its_references_levels_but_for_rounding(name, expression, sizes):
    torch.manual_seed(0)
    images, augment = stacks(*sizes), augmentation(expression)
    results = []
    for twins in (None, kernels(), kernels(threads=3)):
        with in_use(twins):
            results.append(augment(images, np.random.default_rng(0)).int())
    difference = (results[1] - results[0]).abs()
    assert twins.used == {name} and torch.equal(results[1], results[2])
    assert difference.max() <= 1 and difference.float().mean() < 0.03


@pytest.mark.parametrize("side", [16, 21])
def test_convs_twin_notices_one_changed_pixel_in_any_row_of_a_still_scene(side):
    torch.manual_seed(0)
    images = torch.randint(256, (1, 1, side, side, 3), dtype=torch.uint8).repeat(side, 3, 1, 1, 1)
    for row in range(side):
        images[row, 1, row, -1] += 128
    reference = augmentation("conv")(images, np.random.default_rng(0)).int()
    with in_use(twins := kernels()):
        fast = augmentation("conv")(images, np.random.default_rng(0)).int()
    assert twins.used == {"convolved"} and (fast - reference).abs().max() <= 1
