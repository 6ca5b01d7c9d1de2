"""The structs of tqc.cpp and its headers, field for field."""

from ctypes import Structure, c_float, c_int32, c_void_p
from typing import Any


def _struct(name: str, *groups: tuple[Any, str]) -> type[Structure]:
    fields = [(field, kind) for kind, names in groups for field in names.split()]
    return type(name, (Structure,), {"_fields_": fields})


Network = _struct(
    "Network", (c_void_p, "weights gradient mean variance steps rate slow"), (c_int32, "size"), (c_float, "tau")
)
EncoderShape = _struct(
    "EncoderShape", (c_int32, "frames side channels patch_channels branch"), (c_float, "contrast sharpness")
)
Agent = _struct(
    "Agent",
    (Network, "encoder critic actor predictor temperature"),
    (EncoderShape, "shape"),
    (c_int32, "features actions hidden critics quantiles dropped n_step"),
    (c_float, "log_std_centre log_std_reach target_entropy prediction_weight latent_weight latent_temperature"),
)
Batch = _struct(
    "Batch",
    (c_void_p, "stacks next_stacks features next_features action reward discount noise"),
    (c_int32, "size views next_views actor_due targets_due threads"),
)
DeepPass = _struct(
    "Pass",
    (c_void_p, "stacks weights hidden features dfeatures gradients"),
    (c_int32, "images frames side rows hidden_words group threads"),
)
CRITIC_METRICS = ("target", "value", "critic_loss", "quantile_spread")
ACTOR_METRICS = ("actor_loss", "entropy", "temperature")
METRICS = (*CRITIC_METRICS, "prediction_loss", *ACTOR_METRICS)
