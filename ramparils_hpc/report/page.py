"""Writes the page, the PDFs and the LaTeX table."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path

import jinja2
import matplotlib

from ..errors import TuningError
from ..store.directory import RunDirectory
from ..store.files import write_text
from . import comparisons, effort, parameters
from .reported import ReportedRun
from .style import STYLE

FIGURES = [
    *(comparisons.scatter, comparisons.cactus, comparisons.qualities, comparisons.anytime, effort.trajectory),
    *(parameters.importance, parameters.effects, parameters.ablation, effort.slots, effort.solver_time),
]

_TEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
}


def write_report(directories: Sequence[RunDirectory]) -> Path:
    """Writes the HTML report into the first directory, and returns its path."""
    reported = [ReportedRun.read(directory) for directory in directories]
    home = Path(directories[0].name)
    try:
        _write(reported, home)
    except OSError as error:
        remedy = "Put that right, or copy the run directory elsewhere and report on the copy."
        raise TuningError(f"cannot write the report into {home}: {error.strerror}. {remedy}") from None
    return home / "report.html"


def _write(reported: Sequence[ReportedRun], home: Path) -> None:
    (home / "report").mkdir(exist_ok=True)
    summaries = [tuned.summary() for tuned in reported]
    columns = list(dict.fromkeys(column for summary in summaries for column in summary))
    table = [columns, *([summary.get(column, "-") for column in columns] for summary in summaries)]
    write_text(home / "report/table.tex", latex(table))
    template = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined)
    write_text(
        home / "report.html", page.render(reported=reported, table=table, figures=_draw(reported, home / "report"))
    )


def _draw(reported: Sequence[ReportedRun], folder: Path) -> Iterator[tuple[str, str, str]]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        for draw in FIGURES:
            pdf, image = folder / f"{draw.__name__}.pdf", io.BytesIO()
            pdf.unlink(missing_ok=True)
            if drawn := draw(reported):
                figure, title, caption = drawn
                figure.savefig(printed := io.BytesIO(), format="pdf", dpi=300)
                pdf.write_bytes(printed.getvalue())  # matplotlib's own writer ends in a traceback on a full disk
                figure.savefig(image, format="svg", dpi=200)
                yield title, caption, base64.b64encode(image.getvalue()).decode()


def latex(table: list[list[str]]) -> str:
    head, *body = (" & ".join(cell.translate(str.maketrans(_TEX)) for cell in row) + r" \\" for row in table)
    begin = r"\begin{tabular}{lll" + "r" * (len(table[0]) - 3) + "}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])
