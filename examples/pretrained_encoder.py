"""A pretrained encoder, frozen under a head. From this folder: pixelrl train --encoder pretrained_encoder:FrozenResNet

It needs `pip install transformers`, and downloads the weights from Hugging Face on its first use.
"""

import torch
from torch import Tensor, nn
from transformers import ResNetModel

MODEL = "microsoft/resnet-50"
STAGES = 1
"""Of its four. The later ones say more about what is in a picture and less about where, and take far longer."""


class FrozenResNet(nn.Module):
    """Gets floats [batch, channels, size, size] in [0, 1], with three channels for each frame of the stack."""

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.backbone = ResNetModel.from_pretrained(MODEL).requires_grad_(False)
        del self.backbone.encoder.stages[STAGES:]
        self.mean = nn.Buffer(torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))  # ImageNet's, which it was trained on
        self.deviation = nn.Buffer(torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        _, maps, height, width = self.maps_of(torch.zeros(1, channels, size, size)).shape
        self.head = nn.Sequential(
            nn.Conv2d(maps, 32, 1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * height * width, 64),
            nn.LayerNorm(64),
            nn.Tanh(),
        )

    def maps_of(self, images: Tensor) -> Tensor:
        """The backbone sees one frame at a time, and the head gets the maps of all."""
        frames = images.unflatten(1, (-1, 3)).flatten(0, 1)
        maps = self.backbone((frames - self.mean) / self.deviation).last_hidden_state
        return maps.unflatten(0, (len(images), -1)).flatten(1, 2)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.maps_of(images))
