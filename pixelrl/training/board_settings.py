"""What TensorBoard is told once, at a run's start: its settings, and how to group its charts."""

import textwrap

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb

from pixelrl.settings.config import Config
from pixelrl.settings.files import config_text

CHARTS = {
    "Is it learning?": {
        "Returns": "eval/return|train/episode_return",
        "Predicted and earned returns": "value/",
        "Losses": "update/(?!actor).*_loss",
    },
    "What does it see?": {
        "Pixels that change": "frames/",
        "Rank of the features": "features/rank",
        "Change under augmentation": "augmentation/",
    },
    "How does it act?": {"Exploration and saturation": "policy/", "Entropy": "update/entropy"},
    "Are its networks well?": {
        "Gradient norms": "gradient_norm/",
        "Dormant units": "dormant/",
        "Learning rates": "learning_rate/",
    },
}
"""Each chart has the tags that begin with its pattern."""


def layout() -> Summary:
    page = layout_pb2.Layout()
    for question, charts in CHARTS.items():
        category = page.category.add(title=question)
        for title, pattern in charts.items():
            category.chart.add(title=title).multiline.tag.append(f"^({pattern})")
    # TensorBoard's own function for a layout needs TensorFlow. Like a text, a layout is a tensor that holds a string.
    summary = text_pb(metadata.CONFIG_SUMMARY_TAG, page.SerializeToString())
    summary.value[0].metadata.CopyFrom(metadata.create_summary_metadata())
    return summary


def opening_summaries(config: Config, run_name: str) -> list[Summary]:
    plain = {name: value for name, value in config.model_dump().items() if isinstance(value, int | float | str)}
    as_code = textwrap.indent(config_text(config), "    ")  # or it would be read as Markdown
    return [text_pb("settings", as_code), hparams_pb(plain, trial_id=run_name), layout()]
