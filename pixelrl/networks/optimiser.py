"""Adam, as one operation for each network."""

from collections.abc import Iterable, Mapping, Sequence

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
    betas = BETAS

    def __init__(self, module: nn.Module, rate: Tensor) -> None:
        """`rate` is a tensor that a schedule changes in place, which a recording can follow."""
        self.named = dict(module.named_parameters())
        self.means: dict[str, Tensor] = {}
        self.variances: dict[str, Tensor] = {}
        self.steps = torch.zeros_like(rate)
        self.rate = rate
        self.one = torch.ones_like(rate)  # a loss's own gradient, which autograd would make anew each time
        self.adopt(self.unfrozen())

    def unfrozen(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self.named.items() if parameter.requires_grad}

    def adopt(self, names: Iterable[str]) -> None:
        """Give these weights their moments. One that is frozen gets none until it first learns."""
        for name in names:
            if name not in self.means:
                self.begin_moments(name)

    def begin_moments(self, name: str) -> None:
        self.means[name], self.variances[name] = (torch.zeros_like(self.named[name]) for _ in range(2))

    def step(self, gradients: Mapping[str, Tensor]) -> None:
        self.adopt(gradients)
        moving = {}
        for name, gradient in gradients.items():
            weight = self.named[name].detach()
            laid_out = gradient if gradient.stride() == weight.stride() else torch.empty_like(weight).copy_(gradient)
            moving[name] = (weight, laid_out, self.means[name], self.variances[name])
        self.move(moving)

    def move(self, moving: Mapping[str, Sequence[Tensor]]) -> None:
        """Each weight comes with its gradient and its two moments."""
        adam(list(zip(*moving.values(), strict=True)), self.steps, self.rate, *BETAS, EPSILON)

    def adapt(self, updates: int) -> None:
        """Called after each update, for work that only some need, and that a recording therefore cannot hold."""

    def gradient_norm(self) -> float:
        """The root of its mean square over recent updates, which the second moments already hold."""
        squares = sum(float(self.variances[name].sum()) for name in self.unfrozen() if name in self.variances)
        return (squares / (1 - self.betas[1] ** float(self.steps))) ** 0.5

    def tensors(self) -> dict[str, Tensor]:
        if not self.means:
            return {}
        moments = {"mean": self.means, "variance": self.variances}
        return {"steps": self.steps} | {f"{kind}.{k}": v for kind, each in moments.items() for k, v in each.items()}


def descend(loss: Tensor, optimisers: Sequence[Adam], max_norm: float = 0.0) -> None:
    """One step of these optimisers alone: no other network gets a gradient from `loss`."""
    loss = loss.float().squeeze()
    learning = {optimiser: named for optimiser in optimisers if (named := optimiser.unfrozen())}
    if not learning or not loss.requires_grad:
        return
    parameters = [parameter for named in learning.values() for parameter in named.values()]
    gradients = list(torch.autograd.grad(loss, parameters, optimisers[0].one, materialize_grads=True))
    if max_norm:
        norm = torch.nn.utils.get_total_norm(gradients)
        share = (max_norm / (norm + 1e-6)).clamp(max=1)
        gradients = [gradient * share for gradient in gradients]
    in_order = iter(gradients)
    for optimiser, named in learning.items():
        optimiser.step({name: next(in_order) for name in named})
