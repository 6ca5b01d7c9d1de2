"""What acting needs: the encoder and one head."""

from torch import Tensor, nn

from pixelrl.imaging.resizing import fit


class PolicyNetwork(nn.Module):
    def __init__(self, encoder: nn.Module, head: nn.Module, input_size: int) -> None:
        """`input_size` is the side of the augmented images that the encoder learned on; 0 from state."""
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.input_size = input_size

    def features(self, stacks: Tensor) -> Tensor:
        features: Tensor = self.encoder(fit(stacks, self.input_size) if self.input_size else stacks)
        return features

    def forward(self, stacks: Tensor) -> Tensor:
        action: Tensor = self.head(self.features(stacks))
        return action
