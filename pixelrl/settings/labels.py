"""Naming an arm of a study by its settings."""

from pixelrl.settings.presets import Values

SELF_EXPLAINING = ("aug", "agent", "preset")


def arm_label(values: Values, name: str = "") -> str:
    parts = [str(v) if k in SELF_EXPLAINING else f"{k}={v}" for k, v in values.items() if k not in ("task", "seed")]
    return ", ".join(filter(None, [name, *parts])) or "default"
