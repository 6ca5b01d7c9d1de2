"""A policy as ONNX."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pixelrl.bundle import packed
from pixelrl.errors import TrainingError
from pixelrl.imaging.fovea import area_weights
from pixelrl.networks.policy import Actor
from pixelrl.runs.policy import open_policy
from pixelrl.spec import EnvSpec, Fovea, PartSpec
from pixelrl.storage.expectations import expectations
from pixelrl.support.files import write_atomically
from pixelrl.support.plugins import require_extra

TOLERANCE = 1e-3
TRIALS = 8


class Foveation(nn.Module):
    """`imaging.fovea.foveated` in PyTorch, for stacks."""

    def __init__(self, fovea: Fovea, size: int) -> None:
        super().__init__()
        self.weights = nn.Buffer(torch.from_numpy(area_weights(fovea, size)))

    def forward(self, stacks: Tensor) -> Tensor:
        levels = self.weights @ stacks.float().movedim(-1, -3) @ self.weights.T
        return (levels + 0.5).floor().movedim(-3, -1).to(torch.uint8)


class InEnvUnits(nn.Module):
    """A policy, after any fovea, and followed by `EnvSpec.to_env_units` in PyTorch."""

    def __init__(self, network: Actor, spec: EnvSpec) -> None:
        super().__init__()
        self.network, self.names = network, [part.name for part in spec.parts]
        self.foveas = nn.ModuleList(
            Foveation(part.fovea, part.shape[-2]) if part.fovea else nn.Identity() for part in spec.parts
        )
        self.continuous, self.views = spec.actions == "continuous", spec.private_views
        table = np.stack([spec.centre, spec.reach]) if self.continuous else spec.choices
        self.table = nn.Buffer(torch.tensor(table, dtype=torch.int64 if spec.actions == "discrete" else torch.float32))
        self.whole_numbers = spec.whole_numbers
        self.rounded = nn.Buffer(torch.tensor(spec.whole_numbers, dtype=torch.bool))
        self.bounds = nn.Buffer(torch.tensor([spec.low, spec.high], dtype=torch.float32))

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        """If the policy has a state, that is the last input and the last output."""
        inputs, state = (inputs[:-1], inputs[-1]) if self.network.state_size else (inputs, None)
        if self.views:
            inputs = [*inputs[0].unflatten(1, (-1, self.views)).unbind(2), *inputs[1:]]
        seen = {name: fovea(each) for name, fovea, each in zip(self.names, self.foveas, inputs, strict=True)}
        action, state = self.network(packed(seen), state)
        return (self.converted(action),) if state is None else (self.converted(action), state)

    def converted(self, action: Tensor) -> Tensor:
        if not self.continuous:
            return self.table[action[:, 0].long()]
        command = self.table[0] + self.table[1] * action.clamp(-1, 1)
        if not self.whole_numbers:
            return command
        command = torch.where(self.rounded, command.round().clamp(self.bounds[0], self.bounds[1]), command)
        return command.long() if all(self.whole_numbers) else command


def inputs_of(spec: EnvSpec) -> dict[str, tuple[PartSpec, tuple[int, ...]]]:
    """Each input's part and shape. A team's views share one input, and alternate along its frame axis."""
    parts = [part.before_fovea for part in spec.parts]
    first, views = parts[0], spec.private_views
    if len(spec.parts) == 1:
        return {"obs": (first, first.stacked(spec.frame_stack))}
    team = {"obs": (first, first.stacked(spec.frame_stack * views))} if views else {}
    return team | {f"obs.{part.name}": (part, part.stacked(spec.frame_stack)) for part in parts[views:]}


def preparation(part: PartSpec) -> str:
    """How to make an input from what the environment gives."""
    if not part.is_image:
        stretch = "numbers {}:{}".format(*part.span) if part.span else "all"
        return f"Give {stretch} of it as float32, unscaled, and stack the oldest first."
    side, declared = part.shape[-2], part.declared
    steps = ["Turn the picture by 180 degrees."] if part.upside_down else []
    if declared:
        steps.append(f"Map {list(declared.low)} to 0 and {list(declared.high)} to 255, clipping and rounding.")
    if declared and "c" in declared.axes:
        steps.append(
            "Channels that come in threes are RGB frames; repeat any other in R, G and B as a frame of its own."
        )
    elif declared:
        steps.append("Repeat each grey frame in R, G and B.")
    steps.append(f"Squeeze the whole RGB frame to {side} x {side} by averaging over areas, as cv2.INTER_AREA does.")
    steps.append("Keep levels as uint8, and stack the oldest first.")
    return " ".join(steps)


def about_the_state(actor: Actor) -> str:
    text = "Give zeros at an episode's start, and after that the last next_state."
    if end := actor.memory_size:
        units = "its number from 1 among the choices" if actor.numbered_from else "scaled to -1 to 1"
        text += f" If another action was carried out, write it into [{end - actor.action_size}:{end}], {units}."
    return text


def export(run: Path, out: Path, allow_imports: bool) -> float:
    """Write the model, once onnxruntime has agreed with torch. Returns their largest difference."""
    require_extra("onnx", "onnxscript", "onnxruntime")
    import onnxruntime
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    stored, network = open_policy(run, allow_imports)
    model, inputs, rng = InEnvUnits(network, stored.spec).eval(), inputs_of(stored.spec), np.random.default_rng(0)
    obs = {
        name: rng.integers(0, 256, (TRIALS, *shape), np.uint8)
        if part.is_image
        else rng.standard_normal((TRIALS, *shape), np.float32)
        for name, (part, shape) in inputs.items()
    }
    if network.state_size:  # the state that one step leads to, since any other might mean nothing to the head
        first = np.zeros((TRIALS, network.state_size), np.float32)
        obs["state"] = model(list(map(torch.from_numpy, [*obs.values(), first])))[1].numpy()
    tensors = list(map(torch.from_numpy, obs.values()))

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            ([tensor[:2] for tensor in tensors],),
            input_names=list(obs),
            output_names=["action", "next_state"] if network.state_size else ["action"],
            dynamic_shapes=([{0: "batch"}] * len(obs),),
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # its stack traces hold this machine's paths
    proto = program.model_proto
    for key, text in expectations(stored.config, stored.spec).items():
        proto.metadata_props.add(key=key, value=text)
    if network.state_size:
        proto.metadata_props.add(key="state", value=about_the_state(network))
    if stored.spec.images:
        for name, (part, _) in inputs.items():
            proto.metadata_props.add(key="resizing" if name == "obs" else name, value=preparation(part))
    data = proto.SerializeToString()

    actions, *state = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"]).run(None, obs)
    expected, *expected_state = (each.numpy() for each in model(tensors))
    error = np.abs(actions - expected)
    if not (error <= TOLERANCE * stored.spec.reach).all() or not np.allclose(
        state, expected_state, TOLERANCE, TOLERANCE
    ):
        raise TrainingError(f"onnxruntime and torch differ by {error.max():.2g}, so nothing was written.")
    write_atomically(out, data)
    return float(error.max())
