"""Adam, as one operation for each network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pixelrl.backend.operation import twinned
from pixelrl.backend.twins import optimiser as twins

BETAS = (0.9, 0.999)
EPSILON = 1e-8


@twinned(twins.adam)
def adam(tensors: Sequence[Sequence[Tensor]], steps: Tensor, rate: Tensor, *numbers: float) -> None:
    """`tensors` lists the weights, their gradients and their two moments."""
    weights, gradients, means, variances = map(list, tensors)
    beta1, beta2, epsilon = numbers
    steps += 1
    # We call the kernel directly, because torch.optim.Adam imports the compiler, which slows every start.
    torch._fused_adam_(
        weights, gradients, means, variances, [], [steps] * len(weights),
        lr=rate, beta1=beta1, beta2=beta2, eps=epsilon, weight_decay=0.0, amsgrad=False, maximize=False,
    )  # fmt: skip


class Adam:
    def __init__(self, module: nn.Module, rate: Tensor) -> None:
        """`rate` is a tensor that a schedule changes in place, which a recording can follow."""
        named = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
        self.parameters = list(named.values())
        self.means, self.variances = ({name: torch.zeros_like(p) for name, p in named.items()} for _ in range(2))
        self.steps = torch.zeros_like(rate)
        self.rate = rate
        self.one = torch.ones_like(rate)  # a loss's own gradient, which autograd would make anew each time

    def step(self, gradients: Sequence[Tensor]) -> None:
        weights = [parameter.detach() for parameter in self.parameters]
        laid_out = [
            gradient if gradient.stride() == weight.stride() else torch.empty_like(weight).copy_(gradient)
            for gradient, weight in zip(gradients, weights, strict=True)
        ]
        self.move((weights, laid_out, list(self.means.values()), list(self.variances.values())))

    def move(self, tensors: Sequence[Sequence[Tensor]]) -> None:
        adam(tensors, self.steps, self.rate, *BETAS, EPSILON)

    def adapt(self, updates: int) -> None:
        """Called after each update, for work that only some need, and that a recording therefore cannot hold."""

    def tensors(self) -> dict[str, Tensor]:
        moments = {"mean": self.means, "variance": self.variances}
        return {"steps": self.steps} | {f"{kind}.{k}": v for kind, each in moments.items() for k, v in each.items()}


def descend(loss: Tensor, optimisers: Sequence[Adam], max_norm: float = 0.0) -> None:
    """One step of these optimisers alone: no other network gets a gradient from `loss`."""
    loss = loss.float().squeeze()
    parameters = [parameter for optimiser in optimisers for parameter in optimiser.parameters]
    gradients = list(torch.autograd.grad(loss, parameters, optimisers[0].one, materialize_grads=True))
    if max_norm:
        norm = torch.nn.utils.get_total_norm(gradients)
        share = (max_norm / (norm + 1e-6)).clamp(max=1)
        gradients = [gradient * share for gradient in gradients]
    for optimiser in optimisers:
        count = len(optimiser.parameters)
        optimiser.step(gradients[:count])
        gradients = gradients[count:]
