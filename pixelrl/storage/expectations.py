"""What a policy expects, in words for whoever is sent it."""

from pixelrl.settings.config import Config
from pixelrl.spec import EnvSpec

LOOKS = {"lean": "lean, which has no shadows or sky", "auto": "auto, which draws a MuJoCo scene without shadows or sky"}


def expectations(config: Config, spec: EnvSpec) -> dict[str, str]:
    """What does not apply is left out."""
    said = {
        "task": config.task,
        "env_args": config.env_args,
        "action_repeat": str(config.action_repeat),
        "vectors": ", ".join(part.name for part in spec.parts if not part.is_image),
    }
    if spec.images:
        side, look = config.image_size, LOOKS.get(config.render, config.render)
        shrunk = f", drawn at {config.render_size} px and shrunk" if config.render_size else ""
        if config.fovea > 1:
            side, shrunk = config.drawn_size, ", which the policy shrinks itself"
        chosen = config.camera != -1 and config.parsed_task.is_gymnasium
        said["camera"] = ", ".join(config.cameras if chosen else [part.name for part in spec.images])
        said["pictures"] = f"RGB, {side} x {side}{shrunk}, in stacks of {spec.frame_stack}, with --render {look}"
        said["train_shift"] = "" if config.train_shift == "none" else config.train_shift
    return {name: text for name, text in said.items() if text}
