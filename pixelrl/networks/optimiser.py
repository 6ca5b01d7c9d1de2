"""Fused Adam on a network's flat float32 weights."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from pixelrl.encoders.weights import Net, Weights, views_into


class Trained(Weights[Net]):
    def __init__(self, module: Net, device: torch.device, dtype: torch.dtype, rate: Tensor) -> None:
        """`rate` is a tensor that a schedule changes in place, which a captured graph can follow."""
        super().__init__(module, device, dtype)
        self.rate = rate
        self.gradient, self.mean, self.variance = (torch.zeros_like(self.master) for _ in range(3))
        self.steps = torch.zeros((), device=device)
        parameters = list(self.working.parameters())
        views = views_into(self.gradient, parameters)
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.gradients = [view for view, p in zip(views, parameters, strict=True) if p.requires_grad]

    def step(self) -> None:
        # The functional form: torch.optim.Adam imports the compiler, a second or two of every start.
        adam(
            [self.master], [self.gradient], [self.mean], [self.variance], [], [self.steps],
            fused=True, capturable=self.master.is_cuda, amsgrad=False, maximize=False,
            lr=self.rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0,
        )  # fmt: skip
        for exact, working in zip(self.buffers, self.working_buffers, strict=True):
            exact.copy_(working)
        self.publish()

    def tensors(self) -> dict[str, Tensor]:
        return {**super().tensors(), "mean": self.mean, "variance": self.variance, "steps": self.steps}


def descend(loss: Tensor, networks: Sequence[Trained[torch.nn.Module] | None], max_norm: float = 0.0) -> None:
    """One Adam step on these networks alone: no other gets a gradient from `loss`."""
    learning = [network for network in networks if network and network.parameters]
    parameters = [parameter for network in learning for parameter in network.parameters]
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    torch._foreach_copy_([view for network in learning for view in network.gradients], gradients)
    if max_norm:
        norm = torch.nn.utils.get_total_norm([network.gradient for network in learning])
        for network in learning:
            network.gradient.mul_((max_norm / (norm + 1e-6)).clamp(max=1))
    for network in learning:
        network.step()
