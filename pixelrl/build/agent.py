"""From a config to an agent."""

from dataclasses import replace
from pkgutil import resolve_name

import torch

from pixelrl.agents.agent import Agent
from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.agents.curl import CURL
from pixelrl.agents.prediction import Prediction
from pixelrl.augment.compose import augmentation, output_size
from pixelrl.backend.compute import Compute
from pixelrl.backend.transfer import CPU
from pixelrl.encoders.conv import DeepEncoder, Encoder, UserEncoder
from pixelrl.encoders.several import Several
from pixelrl.encoders.small import SmallEncoder
from pixelrl.errors import InputError, shorten
from pixelrl.settings.agents import AGENTS, auxiliary_names
from pixelrl.settings.config import Config
from pixelrl.settings.options import OffPolicySettings
from pixelrl.spec import EnvSpec
from pixelrl.storage.policy_file import read_policy
from pixelrl.storage.run_folder import policy_path
from pixelrl.support.plugins import blaming, import_object
from pixelrl.support.streams import Streams, derive_seed
from pixelrl.support.terminal import note
from pixelrl.training import trial
from pixelrl.training.memory import (
    PROCESS_BYTES,
    memory_limit,
    refuse_oversized_batch,
    replay_bytes,
)

AUXILIARIES: dict[str, type[Auxiliary]] = {"prediction": Prediction, "curl": CURL}
SURELY_FITTING_BATCH = 512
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
        encoder = UserEncoder(kind(shape[0] * shape[3], shape[1])).eval()
        encoder(torch.zeros(2, *shape))
    except Exception as error:
        raise InputError(
            f"The encoder {path} failed: {error!r}. It must be a torch module, made with (channels, size),"
            " that maps [batch, channels, size, size] to features."
        ) from error
    return encoder


def camera_encoder(config: Config, shape: tuple[int, ...]) -> Encoder:
    if ":" in config.encoder:
        return user_encoder(config.encoder, shape)
    return SmallEncoder(shape, config.encoder_channels) if config.encoder == "small" else DeepEncoder(shape)


def make_encoder(config: Config, spec: EnvSpec, size: int) -> Encoder:
    if config.obs == "state":
        return Encoder()
    images = spec.images[:1] if spec.private_views else spec.images
    cameras = [camera_encoder(config, part.stacked(spec.frame_stack, size)) for part in images]
    if len(spec.parts) == 1 and not spec.private_views:
        return cameras[0]
    return Several(cameras, [part.shape[0] for part in spec.vectors], spec.private_views)


def copy_encoder(run: str, encoder: Encoder) -> None:
    stored = read_policy(policy_path(run))
    weights = {k.removeprefix("encoder."): v for k, v in stored.weights.items() if k.startswith("encoder.")}
    if {k: v.shape for k, v in weights.items()} != {k: v.shape for k, v in encoder.state_dict().items()}:
        old = stored.config
        raise InputError(
            f"The encoder of {run} has another shape. It was trained with --obs {old.obs} --encoder {old.encoder}"
            f" --encoder-channels {old.encoder_channels}"
            f" --image-size {old.image_size} --frame-stack {old.frame_stack} --aug '{old.aug}',"
            f" and saw {stored.spec.describe()}: use the same."
        )
    encoder.load_state_dict(weights)


def own_classes(config: Config) -> list[str]:
    named = (config.agent, config.encoder, *auxiliary_names(config.part(OffPolicySettings).auxiliary))
    return [name for name in named if ":" in name]


def make_agent(
    config: Config, spec: EnvSpec, size: int, compute: Compute, streams: Streams, encoder_from: str = ""
) -> Agent:
    rule = (
        resolve_name(f"pixelrl.agents.{AGENTS[config.agent].rule}")
        if config.agent in AGENTS
        else import_object(config.agent)
    )
    names = auxiliary_names(config.part(OffPolicySettings).auxiliary) if config.has(OffPolicySettings) else []
    auxiliaries = [AUXILIARIES.get(name) or import_object(name) for name in names]
    for kind, base in ((rule, Agent), *((auxiliary, Auxiliary) for auxiliary in auxiliaries)):
        if not isinstance(kind, type) or not issubclass(kind, base):
            raise InputError(f"{shorten(kind)} must be a subclass of pixelrl.extend.{base.__name__}.")
    with torch.random.fork_rng(devices=[]), blaming(own_classes(config)):
        torch.default_generator.manual_seed(derive_seed(config.seed, "weights"))
        encoder = make_encoder(config, spec, size)
        if encoder_from:
            copy_encoder(encoder_from, encoder)
        if config.freeze_encoder:
            encoder.requires_grad_(False)
        agent: Agent = rule(config, spec, encoder, size, compute, streams, auxiliaries)
    return agent


def check_batch(config: Config, spec: EnvSpec, size: int, device: torch.device) -> None:
    if config.batch_size > SURELY_FITTING_BATCH:
        plain = make_agent(config, spec, size, Compute(CPU), Streams(0))
        on_host = memory_limit() - PROCESS_BYTES - replay_bytes(config, spec)
        room = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else on_host
        with blaming(own_classes(config)):
            refuse_oversized_batch(trial.batch_size(plain), trial.update_bytes(plain), room)


def make_rehearsed_agent(
    config: Config, spec: EnvSpec, size: int, compute: Compute, streams: Streams, encoder_from: str = ""
) -> Agent:
    """An agent that has shown that it can update. Whatever fails to compile or to be recorded is done without."""
    own = own_classes(config)
    # Only its author knows that a class's Python may be skipped.
    if not all(vars(import_object(name)).get("replayable") for name in own):
        compute = replace(compute, replays=False, compiles=compute.compiles and config.compile == "on")
    agent = make_agent(config, spec, size, compute, streams, encoder_from)
    try:
        with blaming(own):
            trial.rehearse(agent)
    except (torch.OutOfMemoryError, MemoryError):
        raise InputError(f"An update ran out of memory. Lower --batch-size from {config.batch_size}.") from None
    except Exception as error:
        if not compute.compiles and not compute.replays:
            raise
        plainer = replace(compute, compiles=False) if compute.compiles else replace(compute, replays=False)
        agent = make_rehearsed_agent(config, spec, size, plainer, streams, encoder_from)
        cause = shorten(f"{type(error).__name__}: {error}".splitlines()[0], 200)
        note(f"Updates run without {'torch.compile' if compute.compiles else 'replays'}, which is slower: {cause}.")
        return agent
    # A user's class may also hold state that is no tensor.
    return make_agent(config, spec, size, compute, streams, encoder_from) if own and not compute.replays else agent


def pytorch_threads(agent: Agent) -> int:
    """Where the C++ does all that is heavy, PyTorch's threads would only get in the way of its own."""
    kernels = agent.compute.kernels
    heavy = {"perceptrons"} if agent.config.obs == "state" else {"perceptrons", "motion_convolution", "read_out"}
    return 1 if kernels and heavy <= kernels.used - kernels.declined else agent.compute.threads
