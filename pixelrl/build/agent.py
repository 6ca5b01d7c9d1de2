"""From a config to an agent."""

from typing import Any

import torch

from pixelrl.agents.agent import Agent, AgentSetup
from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.agents.curl import CURL
from pixelrl.agents.invariance import Invariance
from pixelrl.agents.prediction import Prediction
from pixelrl.augment.compose import augmentation, output_size
from pixelrl.backend.compute import Compute
from pixelrl.encoders.conv import DeepEncoder, Encoder, UserEncoder
from pixelrl.encoders.remembering import Remembering
from pixelrl.encoders.several import Several
from pixelrl.encoders.small import SmallEncoder
from pixelrl.errors import InputError, shorten
from pixelrl.networks.registry import evaluating
from pixelrl.settings.agents import agent_class, agent_settings, auxiliary_names
from pixelrl.settings.config import Config
from pixelrl.settings.fields import Settings
from pixelrl.settings.groups import NetworkSettings
from pixelrl.spec import EnvSpec
from pixelrl.support.plugins import blaming, import_object
from pixelrl.support.streams import Streams, derive_seed

AUXILIARIES: dict[str, type[Auxiliary]] = {"prediction": Prediction, "curl": CURL}
SMALLEST_INPUT = {"small": 8, "deep": 15}


def input_size(config: Config) -> int:
    """The side of the images that the encoder gets; 0 from state. This also tries the augmentations."""
    if config.obs == "state":
        return 0
    size = output_size(augmentation(config.aug), config.image_size)
    if output_size(augmentation(config.strong_view), size) != size:
        raise InputError("--strong-aug must keep the image's size. Put crop or translate in --aug.")
    if size < SMALLEST_INPUT.get(config.encoder, 1):
        raise InputError(f"{size} px is too little for the {config.encoder} encoder. Raise --image-size.")
    return size


def user_encoder(path: str, shape: tuple[int, ...]) -> Encoder:
    kind = import_object(path)
    try:
        with evaluating(encoder := UserEncoder(kind(shape[0] * shape[3], shape[1]))):
            encoder(torch.zeros(2, *shape))
    except Exception as error:
        raise InputError(
            f"The encoder {path} failed: {error!r}. It must be a torch module, made with (channels, size),"
            " that maps [batch, channels, size, size] to features."
        ) from error
    return encoder


def camera_encoder(settings: NetworkSettings, shape: tuple[int, ...]) -> Encoder:
    if ":" in settings.encoder:
        return user_encoder(settings.encoder, shape)
    return SmallEncoder(shape, settings.encoder_channels) if settings.encoder == "small" else DeepEncoder(shape)


def make_encoder(settings: NetworkSettings, spec: EnvSpec, size: int) -> Encoder:
    """Of the observation alone."""
    if not spec.images:
        return Encoder()
    images = spec.images[:1] if spec.private_views else spec.images
    cameras = [camera_encoder(settings, part.stacked(spec.frame_stack, size)) for part in images]
    if len(spec.parts) == 1 and not spec.private_views:
        return cameras[0]
    return Several(cameras, [part.shape[0] for part in spec.vectors], spec.private_views)


def _auxiliaries(config: Config) -> list[str]:
    return auxiliary_names(config.options.get("auxiliary", "none"))


def own_classes(config: Config) -> list[str]:
    named = (config.agent, config.encoder, *_auxiliaries(config))
    return [name for name in named if ":" in name]


def _checked(kind: Any, base: type) -> Any:
    if not isinstance(kind, type) or not issubclass(kind, base):
        raise InputError(f"{shorten(kind)} must be a subclass of pixelrl.extend.{base.__name__}.")
    return kind


def _values_of(group: type[Settings], config: Config) -> Settings:
    """A config holds the settings of a user's class as text, which this converts."""
    return group.model_validate({name: value for name, value in config.options.items() if name in group.model_fields})


def make_agent(config: Config, spec: EnvSpec, size: int, compute: Compute, streams: Streams) -> Agent:
    rule = _checked(agent_class(config.agent), Agent)
    auxiliaries = [AUXILIARIES.get(name) or _checked(import_object(name), Auxiliary) for name in _auxiliaries(config)]
    if config.options.get("invariance_weight"):
        auxiliaries.append(Invariance)
    setup = AgentSetup(
        settings=_values_of(agent_settings(config.agent), config),
        networks=config.networks,
        learning=config.learning,
        spec=spec,
        envs=config.envs,
        input_size=size,
        augmented=config.aug != "none",
        auxiliaries=[(kind, _values_of(kind.Settings, config)) for kind in auxiliaries],
    )
    with torch.random.fork_rng(devices=[]), blaming(own_classes(config)):
        torch.default_generator.manual_seed(derive_seed(config.seed, "weights"))
        encoder = make_encoder(setup.networks, spec, size)
        if config.last_actions:
            encoder = Remembering(encoder, spec, config.last_actions)
        agent: Agent = rule(setup, encoder, compute, streams)
    return agent


def pytorch_threads(agent: Agent) -> int:
    """PyTorch gets one thread if the C++ does all the heavy work, since their threads would compete for the cores."""
    kernels = agent.compute.kernels
    heavy = {"perceptrons", "motion_convolution", "read_out"} if agent.spec.images else {"perceptrons"}
    return 1 if kernels and heavy <= kernels.used - kernels.declined else agent.compute.threads
