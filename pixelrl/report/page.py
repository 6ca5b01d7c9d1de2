"""A study's report: one page that needs no other file, and its figures and tables for a paper."""

import base64
import io
import warnings
from pathlib import Path

import jinja2
import matplotlib

from pixelrl.report.comparisons import Comparisons, compare
from pixelrl.report.contents import all_tables
from pixelrl.report.figures import all_figures
from pixelrl.report.findings import cautions, findings
from pixelrl.report.reference import reference_table
from pixelrl.report.results import read_study
from pixelrl.report.summary import AREA, Summary
from pixelrl.report.tables import Best
from pixelrl.report.tidy import tidy_tables
from pixelrl.storage.study_file import read_manifest
from pixelrl.support.files import write_atomically
from pixelrl.support.terminal import note

# A $ in an arm's name is text, and publishers want PDFs with TrueType fonts.
STYLE = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "text.hinting": "none",  # so that text is as wide in the PNG as in the PDF
    "figure.constrained_layout.w_pad": 0.06,
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def inline(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def write_figures(summary: Summary, comparisons: Comparisons, folder: Path) -> dict[str, str]:
    inlined = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, figure in all_figures(summary, comparisons).items():
            for suffix in ("pdf", "png"):
                figure.savefig(data := io.BytesIO(), format=suffix, dpi=150)
                write_atomically(folder / f"{name}.{suffix}", data.getvalue())
                figure.set_layout_engine("none")  # the PNG keeps the layout that the PDF was given
            inlined[name] = inline(data.getvalue())
    return inlined


def sample_images(summary: Summary) -> dict[str, str]:
    paths: dict[str, Path] = {}
    for run in summary.runs:
        if run.arm not in paths and (run.folder / "samples.png").exists():
            paths[run.arm] = run.folder / "samples.png"
    return {arm: inline(path.read_bytes()) for arm, path in paths.items()}


def scene_images(summary: Summary) -> dict[str, str]:
    """A frame of each shift. The run with the most shifts goes first, so that the frames tend to show one task."""
    paths: dict[str, Path] = {}
    for run in sorted(summary.runs, key=lambda run: -len(run.pictures)):
        paths |= {shift: path for shift, path in run.pictures.items() if shift not in paths and path.exists()}
    return {shift: inline(path.read_bytes()) for shift, path in paths.items()}


def report(
    root: Path,
    baseline: str | None = None,
    intervals: str = "t",
    reference: Path | None = None,
    keep_stale: bool = False,
) -> Path:
    """It also says the main findings in the terminal."""
    summary = Summary(read_study(root, keep_stale), baseline, intervals, bool(read_manifest(root).added_seeds))
    comparisons = compare(summary)
    sentences, tables = findings(summary, comparisons), all_tables(summary, comparisons)
    warned = cautions(summary)
    left_out: list[str] = []
    if reference:
        tables["reference"], left_out = reference_table(summary, reference)
    for name, table in tables.items():
        write_atomically(root / "tables" / f"{name}.csv", table.csv())
        write_atomically(root / "tables" / f"{name}.tex", table.latex(name))
    for name, table in tidy_tables(summary.runs).items():
        write_atomically(root / "data" / f"{name}.csv", table.csv())
    pages = jinja2.Environment(loader=jinja2.PackageLoader("pixelrl.report", ""), autoescape=True, trim_blocks=True)
    pages.tests["best"] = lambda cell: isinstance(cell, Best)
    page = pages.get_template("page.html").render(
        title=root.resolve().name,
        summary=summary,
        hardware=sorted({run.hardware for run in summary.runs if run.hardware}),
        updates=sorted({run.updates for run in summary.runs if run.updates}),
        remarked=[run for run in summary.runs if run.remark and run.scores],
        troubled=[run for run in summary.runs if run.status != "finished"],
        cautions=warned,
        left_out=left_out,
        findings=sentences,
        area=AREA,
        tables=tables,
        scenes=scene_images(summary),
        figures=write_figures(summary, comparisons, root / "figures"),
        samples=sample_images(summary),
    )
    write_atomically(root / "report.html", page)
    for line in [*warned, *sentences.get("none", []), *sentences.get(AREA, []), *left_out]:
        note(line)
    return root / "report.html"
