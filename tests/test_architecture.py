"""The code has the shape that docs/architecture.md claims, and what must start fast imports little."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest
from support import COMMAND, ROOT

BASICS = {"errors", "units", "textfile", "columns", "records", "choices"}
HEAVY = {"numpy", "pandas", "pydantic", "yaml", "rich", "submitit", "psutil"}
PAGE = (ROOT / "docs/architecture.md").read_text()
# From the manual's table: each part, in its order, and the parts that it imports.
PARTS = {
    part: set(re.findall(r"`(\w+)`", uses))
    for part, uses in re.findall(r"^\| `(\w+)` \| [^|]+ \| ([^|]*)\|$", PAGE, re.MULTILINE)
}
SOURCES = [
    path for path in ROOT.glob("ramparils_hpc/**/*.py") if path.parent != ROOT / "ramparils_hpc" or path.stem[0] != "_"
]


def part_of(path):
    return path.relative_to(ROOT / "ramparils_hpc").parts[0].removesuffix(".py")


def imported_by(part):
    return {name for path in SOURCES if part_of(path) == part for name in imports(path)} - {part}


def imports(path):
    package = path.relative_to(ROOT / "ramparils_hpc").parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            yield [*package[: len(package) + 1 - node.level], *(node.module or node.names[0].name).split(".")][0]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield (getattr(node, "module", None) or node.names[0].name).partition(".")[0]


def test_the_manual_lists_every_part():
    assert set(map(part_of, SOURCES)) == PARTS.keys() | BASICS


@pytest.mark.parametrize("part", [*PARTS, *sorted(BASICS)])
def test_a_part_imports_just_what_the_manual_says_and_only_from_above_it(part):
    assert imported_by(part) & PARTS.keys() == PARTS.get(part, set())
    assert all(list(PARTS).index(other) < list(PARTS).index(part) for other in PARTS.get(part, ()))


def test_no_modules_import_each_other():
    def modules(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                home = path.parents[node.level - 1].joinpath(*filter(None, (node.module or "").split(".")))
                yield from (place.with_suffix(".py") for place in (home, *(home / name.name for name in node.names)))

    TopologicalSorter({path: set(modules(path)) for path in SOURCES}).prepare()  # raises on a cycle


@pytest.mark.parametrize("part", ["history", "surrogate", "search"])
def test_the_search_is_pure(part):
    assert not imported_by(part) & {"time", "os", "pathlib", "subprocess", "logging", "threading"}


def test_only_the_table_of_choices_tells_approaches_apart():
    for path in SOURCES:
        assert not re.search(r"\.approach (==|!=|in|not in) ", path.read_text()), path


def test_the_driver_knows_no_backend_but_their_interface():
    for path in ROOT.glob("ramparils_hpc/driver/*.py"):
        assert set(re.findall(r"backends\.(\w+)", path.read_text())) <= {"base"}, path


def test_nothing_needs_a_python_built_for_a_new_glibc():
    """Those of conda, which are usual on clusters, are built for glibc 2.17."""
    lacking = {"setsid", "copy_file_range", "memfd_create", "pidfd_open", "pidfd_send_signal"}
    for path in ROOT.glob("ramparils_hpc/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            name = node.arg if isinstance(node, ast.keyword) else getattr(node, "attr", None)
            assert name not in lacking, f"{path}, line {node.lineno}"


@pytest.mark.parametrize("module", ["cli", "worker.launch"])
def test_quick_starters_import_nothing_heavy(module):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, ramparils_hpc.{module}; print(*sys.modules)"])
    assert not set(loaded.decode().split()) & HEAVY


def test_a_driver_starts_without_numpy():
    code = "import sys, ramparils_hpc.api; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_shell_completion(project):
    words = {"_RAMPARILS_HPC_COMPLETE": "bash_complete", "COMP_WORDS": "ramparils-hpc res", "COMP_CWORD": "1"}
    assert subprocess.check_output(COMMAND, env=project.env(words), text=True) == "plain,resume\n"
