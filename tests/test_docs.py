"""The manual agrees with the code. `UPDATE_DOCS=1 pytest tests/test_docs.py` rewrites its tables of keys."""

import os
import re
import subprocess
import sys

import pytest
from support import ROOT

from ramparils_hpc.cli import main
from ramparils_hpc.records import Run
from ramparils_hpc.scenario.schema import MUTABLE, Scenario, Slurm

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def key_table(model):
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for name, field in model.model_fields.items():
        blank = field.default in (None, [], {})
        default = "required" if field.is_required() else "" if blank else f"`{str(field.default).lower()}`"
        rows.append(f"| `{name}`{' †' * (model is Scenario and name in MUTABLE)} | {default} | {field.description} |")
    return "\n".join(rows)


def test_the_reference_lists_every_key():
    page, tables = ROOT / "docs/scenario.md", iter([key_table(Scenario), key_table(Slurm)])
    expected = re.sub(r"\| Key \| Default .*(\n\|.*)*", lambda _: next(tables), page.read_text())
    if os.environ.get("UPDATE_DOCS"):
        page.write_text(expected)
    assert page.read_text() == expected
    assert next(tables, None) is None


def test_every_column_of_runs_is_described():
    text = (ROOT / "docs/run-directory.md").read_text()
    assert [column for column in Run._fields if f"`{column}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_commands_and_options_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    for name, rest in re.findall(r"(?:^|`)ramparils-hpc ([a-z-]+)([^`#\n]*)", text, re.MULTILINE):
        options = {option for parameter in main.commands[name].params for option in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= options


def test_the_manuals_commands_run(project):
    """All but those that need a cluster or another tool's files, in the order of the pages."""
    project.write("test.txt", "t0\n")
    project.scenario(tuner_timeout=20)
    for page in ("README.md", "docs/analysis.md"):
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            if language == "python":
                subprocess.run([sys.executable, "-c", block], cwd=project.folder, check=True)
            elif block.startswith("ramparils-hpc") and "submit" not in block:
                for line in block.splitlines():
                    project.call(*re.split("[#>]", line)[0].split()[1:])
    assert (project.out / "report.html").exists()
