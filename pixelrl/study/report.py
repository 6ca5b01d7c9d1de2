"""A study's report: one page that needs no other file, and its figures and tables for a paper."""

import base64
import io
import warnings
from pathlib import Path

import jinja2
import matplotlib

from pixelrl.study.figures import all_figures
from pixelrl.study.findings import findings
from pixelrl.study.results import read_study
from pixelrl.study.summary import Summary
from pixelrl.study.tidy import tidy_tables
from pixelrl.support.files import write_atomically

# A $ in an arm's name is text, and publishers want PDFs with TrueType fonts.
STYLE = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def inline(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def write_figures(summary: Summary, folder: Path) -> dict[str, str]:
    inlined = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, figure in all_figures(summary).items():
            for suffix in ("pdf", "png"):
                figure.savefig(data := io.BytesIO(), format=suffix, dpi=130)
                write_atomically(folder / f"{name}.{suffix}", data.getvalue())
                figure.set_layout_engine("none")  # laid out once is enough
            inlined[name] = inline(data.getvalue())
    return inlined


def sample_images(summary: Summary) -> dict[str, str]:
    paths: dict[str, Path] = {}
    for run in summary.runs:
        if run.arm not in paths and (run.folder / "samples.png").exists():
            paths[run.arm] = run.folder / "samples.png"
    return {arm: inline(path.read_bytes()) for arm, path in paths.items()}


def scene_images(summary: Summary) -> dict[str, str]:
    """A frame of each shift, all of one task where that can be."""
    paths: dict[str, Path] = {}
    for run in sorted(summary.runs, key=lambda run: -len(run.pictures)):
        paths |= {shift: path for shift, path in run.pictures.items() if shift not in paths and path.exists()}
    return {shift: inline(path.read_bytes()) for shift, path in paths.items()}


def report(root: Path, baseline: str | None = None, intervals: str = "t") -> Path:
    summary = Summary(read_study(root), baseline, intervals)
    tables = {
        "overall": summary.overall(),
        "tasks": summary.by_task(),
        "shifts": summary.by_shift(),
        "shifts_by_task": summary.by_task_and_shift(),
        "seeds": summary.seeds(),
    }
    if (success := summary.success()).rows:
        tables["success"] = success
    for name, table in tables.items():
        write_atomically(root / "tables" / f"{name}.csv", table.csv())
        write_atomically(root / "tables" / f"{name}.tex", table.latex(name))
    for name, table in tidy_tables(summary.runs).items():
        write_atomically(root / "data" / f"{name}.csv", table.csv())
    pages = jinja2.Environment(loader=jinja2.PackageLoader("pixelrl.study", ""), autoescape=True, trim_blocks=True)
    page = pages.get_template("report.html").render(
        title=root.resolve().name,
        summary=summary,
        hardware=sorted({run.hardware for run in summary.runs if run.hardware}),
        updates=sorted({run.updates for run in summary.runs if run.updates}),
        stale=[run for run in summary.runs if run.stale],
        troubled=[run for run in summary.runs if run.status != "finished"],
        findings=findings(summary),
        tables=tables,
        scenes=scene_images(summary),
        figures=write_figures(summary, root / "figures"),
        samples=sample_images(summary),
    )
    write_atomically(root / "report.html", page)
    return root / "report.html"
