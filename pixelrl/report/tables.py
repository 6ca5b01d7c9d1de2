"""Tables as CSV and LaTeX. Arms' names come from users, and stay text in both."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from pixelrl.support.files import csv_text

LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
    "±": r"$\pm$",
}
ESTIMATE = re.compile(r"-[\d.]+( \[[-\d., ]+\]| ± [\d.]+)?(, n=\d+)?")
FIGURE = re.compile(r"(-?[\d.,]+)(?: (\[[-\d., ]+\]|± [\d.]+))?(?:, (n=\d+))?")
MOST_COLUMNS = 8
LONGEST_FLOAT = 24


class Best(str):
    """A cell that is set in bold."""


def spreadsheet_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not ESTIMATE.fullmatch(cell)
    return f"'{cell}" if risky else cell


def latex_text(cell: object) -> str:
    """An arm's name often has no space, so a line may break after punctuation, and inside a long word."""
    text = re.sub(r"(?<=[_(=:/])(?=\S)|(?<=[-+,])(?=[^\s\d.])", "\0", str(cell).replace("\0", "")).translate(
        str.maketrans(LATEX)
    )
    text = re.sub(r"(?<![\\\w])([a-zA-Z]{7})(?=[a-zA-Z]{4})", r"\1\\-", text).replace("\0", r"\allowbreak{}")
    # Braces keep a leading [ or * from becoming an argument of the line break before it.
    return f"{{{text}}}" if text.startswith(("[", "*")) else text


def latex_cell(cell: object) -> str:
    """An interval and a count go below their figure, in smaller type."""
    if not (match := FIGURE.fullmatch(str(cell))):
        return latex_text(cell)
    value, *notes = (part.replace("-", "$-$").replace("±", r"$\pm$") for part in match.groups() if part)
    if notes and notes[0].startswith("$"):
        return " ".join([value, *(rf"\mbox{{\scriptsize {note}}}" for note in notes)])
    return r"\par ".join([value, *(rf"{{\scriptsize {note}}}" for note in notes)])


def compact_latex_cell(cell: object) -> str:
    if match := FIGURE.fullmatch(str(cell)):
        text = match[0].replace("-", "$-$").replace(" ± ", r"\,$\pm$\,")
    else:
        text = latex_text(cell)
    return rf"\textbf{{{text}}}" if isinstance(cell, Best) else text


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    pixels: str
    names: int = 1
    """How many columns name a row."""
    compact: bool = False
    """Whether its LaTeX has one line for each row, and is only as wide as it needs to be."""

    def csv(self) -> str:
        lines = [self.columns, *self.rows]
        if "pixels" not in self.columns:
            lines = [[*self.columns, "pixels"], *([*row, self.pixels] for row in self.rows)]
        return csv_text([list(map(spreadsheet_text, line)) for line in lines])

    def _layout(self, columns: Sequence[int]) -> str:
        """Unless it is compact, a table is as wide as the text, with more room for the columns that name a row."""
        if self.compact:
            return "".join("l" if column < self.names else "r" for column in columns)
        shares = [1.5 if column < self.names else 1.0 for column in columns]
        return "".join(
            rf">{{\{'raggedright' if column < self.names else 'centering'}\arraybackslash}}"
            rf"p{{\dimexpr {int(1000 * share / sum(shares)) / 1000}\linewidth-2\tabcolsep}}"
            for column, share in zip(columns, shares, strict=True)
        )

    def _tabular(self, columns: Sequence[int], kind: str, caption: str = "") -> list[str]:
        layout, cell = self._layout(columns), compact_latex_cell if self.compact else latex_cell
        head, *body = (" & ".join(cell(line[i]) for i in columns) + r" \\" for line in [self.columns, *self.rows])
        body = [line + r" \addlinespace" if r"\par" in line else line for line in body[:-1]] + body[-1:]
        lines = [rf"\begin{{{kind}}}{{{layout}}}", caption, r"\toprule", head, r"\midrule", *body, r"\bottomrule"]
        return [*filter(None, lines), rf"\end{{{kind}}}"]

    def latex(self, label: str) -> str:
        """It needs the packages array, booktabs and longtable. Too many columns go on in a block below."""
        caption = rf"\caption{{{latex_text(f'{self.title} ({self.pixels}).')}}}\label{{tab:{label}}}"
        figures = range(self.names, len(self.columns))
        count = max(math.ceil(len(figures) / (MOST_COLUMNS - self.names)), 1)
        blocks = [[*range(self.names), *part.tolist()] for part in np.array_split(np.array(figures, int), count)]
        style = r"\footnotesize\setlength{\tabcolsep}{2pt}"
        if len(self.rows) * count > LONGEST_FLOAT:
            tables = [self._tabular(blocks[0], "longtable", caption + r" \\")]
            tables += [self._tabular(block, "longtable") for block in blocks[1:]]
            return "\n".join(["{" + style, *chain(*tables), "}\n"])
        tables = [[*self._tabular(block, "tabular"), r"\par\medskip"] for block in blocks]
        return "\n".join([r"\begin{table}", r"\centering", caption, style, *chain(*tables), "\\end{table}\n"])
