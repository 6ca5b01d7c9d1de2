"""The failures that a user is told about in one message, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave is wrong. The command exits with status 2."""


class TrainingError(RuntimeError):
    """The work could not go on. The command exits with status 1."""


class EnvironmentFailedError(TrainingError):
    """A user's environment raised, or returned something unusable. The run saves before it stops."""


class EnvironmentStoppedError(EnvironmentFailedError):
    """Something outside cut a call short, such as a signal, or a kill of its worker. The request was not at fault."""


class NotFiniteError(FloatingPointError):
    """Learning has made a NaN or an infinity, in the quantity that this names."""


class SimulationError(RuntimeError):
    """The physics diverged. This ends an episode, and not the run."""


def shorten(text: object, limit: int = 60) -> str:
    """A user's text, quoted and cut to fit in a message."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "...")


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    choices = list(valid)
    nearest = difflib.get_close_matches(name[:100].lower(), choices, n=1, cutoff=0)
    advice = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Choose from: {', '.join(choices)}." if 1 < len(choices) <= 20 else ""
    return InputError(f"Unknown {kind} {shorten(name)}.{advice}{listing}")
