"""Using a trained policy."""

import os
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pixelrl.backend.compute import Compute
from pixelrl.backend.transfer import CPU
from pixelrl.build.agent import make_agent
from pixelrl.bundle import leaves
from pixelrl.core import Array
from pixelrl.errors import InputError, shorten
from pixelrl.imaging.reading import axes_of, looked_up, read_part, shrunk, stack_of, stored_shape, to_frame, upright
from pixelrl.networks.lanes import Lanes
from pixelrl.networks.policy import Actor
from pixelrl.settings.own_code import CLASS_SETTINGS, refuse_imports
from pixelrl.spec import EnvSpec, Observed, PartSpec
from pixelrl.storage.expectations import expectations
from pixelrl.storage.policy_file import StoredPolicy, read_policy
from pixelrl.storage.run_folder import policy_path
from pixelrl.support.streams import Streams


def open_policy(run: str | os.PathLike[str], allow_imports: bool, *needs: str) -> tuple[StoredPolicy, Actor]:
    """Unless imports are allowed, this refuses a user's module in the agent's classes or in the settings of `needs`."""
    path = policy_path(os.fspath(run))
    stored = read_policy(path)
    if not allow_imports:
        refuse_imports(stored.config, *CLASS_SETTINGS, *needs)
    network = make_agent(stored.config, stored.spec, stored.input_size, Compute(CPU), Streams(0)).policy
    try:
        network.load_state_dict(stored.weights)
    except RuntimeError:
        raise InputError(
            f"The weights in {path} do not fit its network. Has its agent's or encoder's code changed?"
        ) from None
    return stored, network.requires_grad_(False)


def _read(value: Any, part: PartSpec) -> Array:
    """Read it as training did. A picture whose layout or type is not the declared one is read by its own values."""
    array, declared = upright(value, part), part.declared
    if declared and len(part.shape) == 3 and not part.depth:
        like = array.ndim == len(declared.axes) and axes_of(array.shape) == declared.axes
        if not like or (array.dtype.kind != "f") != declared.whole_numbers or stored_shape(array.shape, 1)[:-3]:
            return shrunk(to_frame(array, part.before_fovea.shape[-2]), part)
    return read_part(array, part)


class Policy:
    """Call `reset` at the start of an episode, then `act` once every `action_repeat` frames."""

    def __init__(self, network: Actor, spec: EnvSpec, action_repeat: int, expects: Mapping[str, str] = {}) -> None:
        self.action_repeat = action_repeat
        self.expects = dict(expects)
        """The task, the camera and the pictures, in words."""
        self._acting = Lanes(network)
        self._spec = spec
        self._stack: deque[Observed] = deque(maxlen=spec.frame_stack)

    def reset(self) -> None:
        self._stack.clear()
        self._acting.begin_episode()

    def _frame(self, observation: Any) -> Observed:
        parts = self._spec.parts
        nested = isinstance(observation, Mapping) or (
            isinstance(observation, tuple | list) and parts[0].name[0].isdecimal()
        )
        if len(parts) == 1 and not nested and not self._spec.private_views:
            return _read(observation, parts[0])
        try:
            values = {part.name: looked_up(observation, part.name) for part in parts}
        except InputError as error:
            raise InputError(f"{error} This policy takes a dict with {', '.join(p.name for p in parts)}.") from None
        frame: Observed = self._spec.for_each(lambda part: _read(values[part.name], part))
        return frame

    def _in_agent_units(self, action: Any) -> Array:
        members = action if isinstance(action, tuple | list) else [action]
        with suppress(TypeError, ValueError):
            numbers = np.concatenate([np.ravel(member) for member in members], dtype=float)
            if len(numbers) == len(self._spec.low) and np.isfinite(numbers).all():
                return self._spec.to_agent_units(numbers)
        raise InputError(
            f"last_action is {shorten(action)}. Give {len(self._spec.low)} finite numbers, as act returns."
        )

    def act(self, pixels: Array | Sequence[Array] | Mapping[str, Any], last_action: Any = None) -> Array | int:
        """The action, in the environment's units, for the newest image: of any size, grey or RGB.

        With several cameras or with vectors it takes a dict of them, such as the environment's own observation.
        A team with private views takes an image for each member, and a policy trained from state the state.
        If another action was carried out than the one that this last returned, give that as `last_action`.
        A reading that is refused leaves the policy as it was.
        """
        frame = self._frame(pixels)
        for part, values in zip(self._spec.parts, leaves(frame), strict=True):
            if not part.is_image and not np.isfinite(values).all():
                raise InputError(f"The observation's {part.name} holds NaN or infinity. Read it again.")
        if last_action is not None:
            self._acting.took_instead(self._in_agent_units(last_action))
        self._stack.extend([frame] * (1 if self._stack else self._spec.frame_stack))
        action = self._spec.to_env_units(self._acting.act([stack_of(self._stack)])[0])
        return int(action[0]) if self._spec.actions == "discrete" else action


def load(run: str | os.PathLike[str], *, allow_imports: bool = False) -> Policy:
    """The policy of a run folder, or of a file from its `snapshots/`. It runs on the CPU."""
    stored, network = open_policy(run, allow_imports)
    return Policy(network, stored.spec, stored.config.action_repeat, expectations(stored.config, stored.spec))
