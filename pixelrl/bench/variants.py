"""What an update costs for each agent, for `tqc` with one option changed, and with each augmentation."""

from collections.abc import Callable
from typing import Any

from pixelrl.augment.compose import CATALOGUE
from pixelrl.bench.ours import Ours
from pixelrl.errors import InputError
from pixelrl.settings.agents import AGENTS
from pixelrl.settings.conversion import flag
from pixelrl.settings.presets import Values
from pixelrl.settings.resolve import resolve
from pixelrl.support.terminal import note

TQC_OPTIONS: Values = {
    "max_grad_norm": 1,
    "discount_heads": 2,
    "freeze_encoder": True,
    "state_critic": True,
    "auxiliary": "curl",
}
VARIANTS: dict[str, Values] = {agent: {"agent": agent} for agent in AGENTS} | {
    f"tqc {flag(name)} {str(value).lower()}": {name: value} for name, value in TQC_OPTIONS.items()
}
AUGMENTATIONS: dict[str, Values] = {name: {"aug": name} for name in CATALOGUE}


def _run(settings: Values) -> Ours:
    return Ours(resolve(settings).changed(warmup_frames=0), fill=False)


def against_the_default(
    settings: Values, variants: dict[str, Values], rounds: int, measure: Callable[[Ours], float]
) -> dict[str, dict[str, Any]]:
    """Each variant takes turns with the default run, so that a noisy machine slows both alike."""
    results = {}
    with (default := _run(settings)).cleanup:
        for name, variant in variants.items():
            try:
                run = _run(settings | variant)
            except InputError as error:
                note(f"{name} is left out: {error}")
                continue
            with run.cleanup:
                pairs = [(measure(default), measure(run)) for _ in range(rounds)]
            results[name] = {
                "updates": run.trainer.agent.computed_by,
                "ms": [ours for _, ours in pairs],
                "times_default": [ours / usual for usual, ours in pairs],
            }
    return results
