"""Using a trained policy."""

import os
from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from pixelrl.backend.compute import Compute
from pixelrl.build.agent import make_agent
from pixelrl.core import Array, EnvSpec
from pixelrl.errors import InputError
from pixelrl.imaging.resizing import to_frame
from pixelrl.settings.own_code import CLASS_SETTINGS, refuse_imports
from pixelrl.storage.policy_file import StoredPolicy, read_policy
from pixelrl.storage.run_folder import policy_path
from pixelrl.support.streams import Streams


def open_policy(run: str | os.PathLike[str], allow_imports: bool, *needs: str) -> tuple[StoredPolicy, nn.Module]:
    """`needs` names the settings beside the agent's classes whose modules the caller will import."""
    path = policy_path(os.fspath(run))
    stored = read_policy(path)
    if not allow_imports:
        refuse_imports(stored.config, *CLASS_SETTINGS, *needs)
    network = make_agent(stored.config, stored.spec, stored.input_size, Compute(torch.device("cpu")), Streams(0)).policy
    try:
        network.load_state_dict(stored.weights)
    except RuntimeError:
        raise InputError(
            f"The weights in {path} do not fit its network. Has its agent's or encoder's code changed?"
        ) from None
    return stored, network.requires_grad_(False)


class Policy:
    """Call `reset` at the start of an episode, then `act` once every `action_repeat` frames."""

    def __init__(self, network: nn.Module, spec: EnvSpec, action_repeat: int) -> None:
        self.action_repeat = action_repeat
        self._network = network
        self._spec = spec
        self._stack: deque[Array] = deque(maxlen=spec.frame_stack)

    def reset(self) -> None:
        self._stack.clear()

    def _frame(self, pixels: Array | Sequence[Array]) -> Array:
        shape = self._spec.frame_shape
        if len(shape) == 1:
            frame = np.array(pixels, np.float32).ravel()
        elif self._spec.private_views:
            frame = np.stack([to_frame(view, shape[-2]) for view in pixels])
        else:
            frame = to_frame(np.asarray(pixels), shape[-2])
        if frame.shape != shape:
            raise InputError(f"This policy takes observations of shape {shape}, and got {frame.shape}.")
        return frame

    def act(self, pixels: Array | Sequence[Array]) -> Array | int:
        """The action, in the environment's units, for the newest image: of any size, grey or RGB.

        A team with private views takes an image for each member, and a policy trained from state the state.
        """
        frame = self._frame(pixels)
        self._stack.extend([frame] * (1 if self._stack else self._spec.frame_stack))
        stack = torch.from_numpy(np.stack(self._stack).reshape(1, *self._spec.obs_shape))
        action = self._spec.to_env_units(self._network(stack)[0].numpy())
        return int(action[0]) if self._spec.actions == "discrete" else action


def load(run: str | os.PathLike[str], *, allow_imports: bool = False) -> Policy:
    """The policy of a run folder, or of a file from its `snapshots/`. It runs on the CPU."""
    stored, network = open_policy(run, allow_imports)
    return Policy(network, stored.spec, stored.config.action_repeat)
