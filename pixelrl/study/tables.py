"""Tables as CSV and LaTeX. Arms' names come from users, and stay text in both."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pixelrl.support.files import csv_text

LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
}
ESTIMATE = re.compile(r"-[\d.]+( \[[-\d., ]+\])?(, n=\d+)?")


def spreadsheet_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) and not ESTIMATE.fullmatch(cell)
    return f"'{cell}" if risky else cell


def latex_text(cell: object) -> str:
    # Braces keep a leading [ or * from becoming an argument of the line break before it.
    text = str(cell).translate(str.maketrans(LATEX))
    return f"{{{text}}}" if text.startswith(("[", "*")) else text


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    pixels: str

    def csv(self) -> str:
        lines = [self.columns, *self.rows]
        if "pixels" not in self.columns:
            lines = [[*self.columns, "pixels"], *([*row, self.pixels] for row in self.rows)]
        return csv_text([list(map(spreadsheet_text, line)) for line in lines])

    def latex(self) -> str:
        head, *body = (" & ".join(map(latex_text, line)) + r" \\" for line in [self.columns, *self.rows])
        return "\n".join(
            [
                r"\begin{table}",
                r"\centering",
                rf"\caption{{{latex_text(f'{self.title} ({self.pixels}).')}}}",
                rf"\begin{{tabular}}{{l{'r' * (len(self.columns) - 1)}}}",
                *(r"\hline", head, r"\hline", *body, r"\hline"),
                r"\end{tabular}",
                "\\end{table}\n",
            ]
        )
