"""What an update costs for each agent, and for `tqc` with one option changed."""

from contextlib import ExitStack
from typing import Any

from pixelrl.bench.ours import Ours
from pixelrl.errors import InputError
from pixelrl.settings.agents import AGENTS
from pixelrl.settings.presets import Values
from pixelrl.settings.resolve import flag, resolve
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


def update_costs(settings: Values, rounds: int, seconds: float) -> dict[str, dict[str, Any]]:
    """They take turns, so that a noisy machine slows all alike."""
    with ExitStack() as cleanup:
        runs = {}
        for name, variant in VARIANTS.items():
            try:
                runs[name] = Ours(
                    resolve(settings | variant | ({} if name == "ppo" else {"warmup_frames": 0})), fill=False
                )
            except InputError as error:
                note(f"{name} is left out: {error}")
                continue
            cleanup.enter_context(runs[name].cleanup)
        times = [{name: run.update_ms(seconds) for name, run in runs.items()} for _ in range(rounds)]
    return {
        name: {
            "updates": run.trainer.agent.computed_by,
            "ms": [each[name] for each in times],
            "times_tqc": [each[name] / each["tqc"] for each in times],
        }
        for name, run in runs.items()
    }
