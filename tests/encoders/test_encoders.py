import pytest
import torch
from torch import nn
from torch.nn import functional as F

from pixelrl.encoders.conv import DeepEncoder
from pixelrl.encoders.momentum import MomentumCopy
from pixelrl.encoders.small import SmallEncoder


@pytest.mark.parametrize("tau", [0, 0.25, 1])
def test_the_momentum_copy_follows_weights_and_buffers_and_shares_nothing(tau):
    online = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4))
    copy = MomentumCopy(online, tau)
    before = {name: value.clone() for name, value in copy.module.state_dict().items()}
    for value in online.state_dict().values():
        value += 4
    copy.follow()
    for name, value in before.items():
        torch.testing.assert_close(
            copy.module.state_dict()[name], value + (4 * tau if value.is_floating_point() else 4)
        )
    assert not any(parameter.requires_grad for parameter in copy.module.parameters())


@pytest.mark.parametrize("size", [83, 84])
def test_the_deep_encoder_is_the_usual_one(size):
    encoder = DeepEncoder((3, size, size, 3))
    stacks = torch.randint(256, (2, 3, size, size, 3), dtype=torch.uint8)
    images = stacks.permute(0, 1, 4, 2, 3).flatten(1, 2) / 255 - 0.5
    maps = F.conv2d(images, encoder.first.weight.transpose(1, 2).flatten(1, 2), encoder.first.bias, stride=2).relu()
    for conv in encoder.rest:
        maps = conv(maps).relu()
    assert maps.shape == (2, 32, 35, 35)
    torch.testing.assert_close(encoder.maps(stacks), maps, atol=1e-4, rtol=1e-4)
    assert encoder.maps(stacks).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(("frames", "size"), [(1, 16), (3, 27), (4, 35), (3, 84)])
def test_the_small_encoder_takes_any_shape_and_ignores_a_uniform_colour(frames, size):
    encoder = SmallEncoder((frames, size, size, 3), 16)
    stacks = torch.randint(200, (2, frames, size, size, 3), dtype=torch.uint8)
    assert encoder(stacks).shape == (2, 96)
    torch.testing.assert_close(encoder.maps(stacks + 50), encoder.maps(stacks), atol=1e-3, rtol=0)
