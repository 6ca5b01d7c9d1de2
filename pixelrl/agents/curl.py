"""CURL (Srinivas, Laskin and Abbeel, 2020): one view of an observation must pick out another in the batch."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.core import Batch
from pixelrl.settings.options import CURLSettings


class CURL(Auxiliary):
    Settings = CURLSettings
    settings: CURLSettings

    @property
    def weight(self) -> float:
        return self.settings.curl_weight

    def build(self) -> None:
        # The deep encoder's features are too many to compare, so they pass a trunk, as in the heads.
        # Vectors are left out: they are the same in both views, and would give the answer away.
        layout = replace(self.layout, features=self.layout.image_features, vectors=0, remembered=0)
        self.trunk = self.key_trunk = self.networks.trained("curl_trunk", layout.trunk())
        if self.agent.settings.momentum_encoder:
            self.key_trunk = self.networks.following("curl_key_trunk", self.trunk, tau=self.agent.settings.encoder_tau)
        size = layout.trunk_features
        self.bilinear = self.networks.trained("curl_bilinear", nn.Linear(size, size, bias=False))

    def loss(self, batch: Batch, features: Tensor, next_features: Tensor) -> Tensor:
        seen = self.layout.image_features
        with torch.no_grad():
            keys = self.key_trunk(self.agent.momentum_encoder(batch.obs[1])[:, :seen])
        logits: Tensor = self.trunk(features[0, :, :seen]) @ self.bilinear(keys).T
        return -logits.float().log_softmax(-1).diagonal().mean()
