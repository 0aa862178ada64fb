"""Imports run one way, and what must start fast imports little."""

import ast
import subprocess
import sys

import pytest
from support import COMMAND, ROOT

# Each may import only from those before it.
LAYERS = """errors units records textfile mailbox worker space scenario search store backends pool health analysis
driver report commands api cli"""


def imports(path):
    package = path.relative_to(ROOT / "ramparils_hpc").parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            yield [*package[: len(package) + 1 - node.level], *(node.module or node.names[0].name).split(".")][0]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield (getattr(node, "module", None) or node.names[0].name).partition(".")[0]


@pytest.mark.parametrize("path", sorted(ROOT.glob("ramparils_hpc/**/[a-z]*.py")), ids=lambda path: path.stem)
def test_imports_run_one_way(path):
    layers, own = LAYERS.split(), path.relative_to(ROOT / "ramparils_hpc").parts[0].removesuffix(".py")
    assert not set(imports(path)) & set(layers[layers.index(own) + 1 :])
    if own == "search":
        assert not set(imports(path)) & {"time", "os", "pathlib", "subprocess", "logging", "threading"}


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
    assert not set(loaded.decode().split()) & {"numpy", "pandas", "pydantic", "yaml", "rich", "submitit", "psutil"}


def test_shell_completion(project):
    words = {"_RAMPARILS_HPC_COMPLETE": "bash_complete", "COMP_WORDS": "ramparils-hpc res", "COMP_CWORD": "1"}
    assert subprocess.check_output(COMMAND, env=project.env(words), text=True) == "plain,resume\n"
