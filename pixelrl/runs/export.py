"""A policy as ONNX."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pixelrl.core import EnvSpec
from pixelrl.errors import TrainingError
from pixelrl.runs.policy import open_policy
from pixelrl.support.files import write_atomically
from pixelrl.support.plugins import require_extra

TOLERANCE = 1e-3
TRIALS = 8


class InEnvUnits(nn.Module):
    def __init__(self, network: nn.Module, spec: EnvSpec) -> None:
        super().__init__()
        self.network = network
        self.continuous = spec.actions == "continuous"
        table = np.stack([spec.centre, spec.reach]) if self.continuous else spec.choices
        self.table = nn.Buffer(torch.tensor(table, dtype=torch.int64 if spec.actions == "discrete" else torch.float32))

    def forward(self, obs: Tensor) -> Tensor:
        action: Tensor = self.network(obs)
        return self.table[0] + self.table[1] * action.clamp(-1, 1) if self.continuous else self.table[action[:, 0]]


def export(run: Path, out: Path, allow_imports: bool) -> float:
    """Write the model, once onnxruntime has agreed with torch. Returns their largest difference."""
    require_extra("onnx", "onnxscript", "onnxruntime")
    import onnxruntime

    stored, network = open_policy(run, allow_imports)
    model = InEnvUnits(network, stored.spec).eval()
    rng, shape = np.random.default_rng(0), (TRIALS, *stored.spec.obs_shape)
    obs = rng.integers(0, 256, shape, np.uint8) if stored.input_size else rng.standard_normal(shape, np.float32)

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            (torch.from_numpy(obs[:2]),),
            input_names=["obs"],
            output_names=["action"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    proto.metadata_props.add(key="action_repeat", value=str(stored.config.action_repeat))
    if stored.input_size:
        side = stored.spec.frame_shape[-2]
        resizing = f"Squeeze the whole RGB frame to {side} x {side} by averaging over areas, as cv2.INTER_AREA does."
        proto.metadata_props.add(key="resizing", value=f"{resizing} Keep levels as uint8, and stack the oldest first.")
    data = proto.SerializeToString()

    (actions,) = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"]).run(None, {"obs": obs})
    error = np.abs(actions - model(torch.from_numpy(obs)).numpy())
    if not (error <= TOLERANCE * stored.spec.reach).all():
        raise TrainingError(f"onnxruntime and torch differ by {error.max():.2g}, so nothing was written.")
    write_atomically(out, data)
    return float(error.max())
