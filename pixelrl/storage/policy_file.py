"""A policy file holds the weights that acting needs, and all that it takes to rebuild the network."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from pixelrl.errors import InputError
from pixelrl.settings.config import Config
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.files import FORMAT_VERSION
from pixelrl.settings.resolve import as_stored
from pixelrl.spec import EnvSpec
from pixelrl.storage.expectations import expectations
from pixelrl.storage.run_folder import POLICY_KEY, RunFolder, policy_header
from pixelrl.support.files import write_atomically


@dataclass
class StoredPolicy:
    config: Config
    spec: EnvSpec
    input_size: int
    frames: int
    weights: dict[str, Tensor]

    @property
    def environment(self) -> EnvSetup:
        return self.config.environment.changed(trained=self.spec)


def save_policy(path: Path, policy: nn.Module, config: Config, spec: EnvSpec, frames: int, evaluated: bool) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "expects": expectations(config, spec),
        "frames": frames,
        "evaluated": evaluated,
        "input_size": policy.input_size,
        "spec": asdict(replace(spec, observation_space=None)),
        "config": config.model_dump(),
    }
    weights = {name: tensor.cpu().contiguous().clone() for name, tensor in policy.state_dict().items()}
    write_atomically(path, save(weights, metadata={POLICY_KEY: json.dumps(header)}))


def read_policy(path: Path) -> StoredPolicy:
    header = policy_header(path)
    try:
        spec = TypeAdapter(EnvSpec).validate_python(header["spec"])
        return StoredPolicy(as_stored(header["config"]), spec, header["input_size"], header["frames"], load_file(path))
    except (KeyError, ValidationError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Copy it again.") from None


def environment_of(config: Config, folder: RunFolder | None) -> EnvSetup:
    """A run that has begun in this folder goes on seeing its environment as it did."""
    if folder is None or not folder.policy.exists():
        return config.environment
    return config.environment.changed(trained=read_policy(folder.policy).spec)
