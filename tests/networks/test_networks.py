import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from pixelrl.errors import InputError
from pixelrl.networks.optimiser import Adam, descend
from pixelrl.networks.registry import Networks


@pytest.fixture
def networks():
    return Networks(torch.device("cpu"), lr=0.1)


def test_adam_equals_torchs():
    torch.manual_seed(0)
    ours, theirs = (nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last) for _ in range(2))
    theirs.load_state_dict(ours.state_dict())
    trained, adam = Adam(ours, torch.tensor(0.01)), torch.optim.Adam(theirs.parameters(), 0.01)
    for images in torch.randn(3, 2, 3, 5, 5):
        descend(ours(images).square().mean(), [trained])
        adam.zero_grad()
        theirs(images).square().mean().backward()
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    "keep",
    [
        lambda network: network,
        lambda network: [(network,)],
        lambda network: {"twin": network},
        lambda network: SimpleNamespace(inner=network),
        lambda network: nn.ModuleList([network]),
        lambda network: network.weight,
    ],
)
def test_wherever_a_network_is_kept_it_is_saved_and_followed_or_else_refused(networks, keep):
    critic = networks.trained("critic", nn.Linear(1, 1))
    target = networks.following("target", critic, tau=1)
    networks.refuse_strays(SimpleNamespace(networks=networks, a=keep(critic), b=keep(target)))
    descend(critic(torch.ones(1)).sum(), networks.trained_by["critic"])
    networks.follow()
    tensors = networks.tensors()
    assert tensors["target.weight"] == critic.weight and tensors["critic.adam.mean.weight"].item() == pytest.approx(0.1)
    with pytest.raises(InputError, match=r"\.mine.* would be left out"):
        networks.refuse_strays(SimpleNamespace(networks=networks, mine=keep(copy.deepcopy(critic))))


def test_an_optimiser_of_ones_own_a_name_taken_twice_and_weights_trained_twice_are_refused(networks):
    critic = networks.trained("critic", nn.Linear(1, 1))
    with pytest.raises(InputError, match="left out"):
        networks.refuse_strays(SimpleNamespace(adam=torch.optim.SGD(critic.parameters())))
    with pytest.raises(InputError, match="named 'critic'"):
        networks.kept("critic", torch.zeros(1))
    with pytest.raises(InputError, match="another one trains"):
        networks.trained("both", nn.Sequential(critic, nn.Linear(1, 1)))


def test_a_checkpoint_of_other_shapes_is_refused(networks):
    networks.kept("mean", torch.zeros(3))
    with pytest.raises(InputError, match="no mean of this shape"):
        networks.restore({"mean": torch.zeros(1)})
