"""Breaking an arm's name into lines. It may be a long expression with no space, and a number must stay whole."""

import re

# Where a line may end, from the best place to the worst.
BREAKS = (
    r"(?<= )|(?<=,)(?![ \d])|(?<=\S[+(])(?![\d.)])",
    r"(?<=[:/=])|(?<=[^\W\d][_-])(?=[^\W\d])|(?<=[a-z])(?=[A-Z])",
    r"(?<=[^\W\d])(?=[^\W\d])",
)
MOST_LINES = 6


def _pieces(text: str, width: int, breaks: tuple[str, ...] = BREAKS) -> list[str]:
    if len(text.rstrip()) <= width or not breaks:
        return [text]
    return [piece for part in re.split(breaks[0], text) for piece in _pieces(part, width, breaks[1:])]


def wrapped(text: str, width: int) -> str:
    """A very long one loses its middle, since names tend to differ at the start or at the end."""
    lines = [""]
    for piece in _pieces(" ".join(text.split()), width):
        if lines[-1] and len((lines[-1] + piece).rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    if len(lines) > MOST_LINES:
        lines = [*lines[: MOST_LINES // 2], "…", *lines[1 - MOST_LINES // 2 :]]
    return "\n".join(map(str.rstrip, lines))
