"""The package as users install it, outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig

import pytest
from support import ROOT

import ramparils_hpc


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["sdist", "git"])
def test_an_installed_copy_runs_the_example(route, tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "demo", "runs", "build", "*.egg-info", "__pyc*"))
    if route == "sdist":
        call(sys.executable, "-m", "build", source)  # builds the wheel from the sdist
        (package,) = source.glob("dist/*.whl")
    else:
        call("sh", "-c", "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm c", cwd=source)
        package = f"git+file://{source}"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    call(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-deps", package)
    shutil.rmtree(source)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    modules = {path.relative_to(ROOT) for path in ROOT.glob("ramparils_hpc/**/*.py")}
    assert modules <= {path.relative_to(site) for path in site.glob("ramparils_hpc/**/*.py")}
    command = venv / "bin/ramparils-hpc"
    call(command, "example", "highs", "tuning", cwd=tmp_path)
    assert "presolve:" in call(command, "run", "tuning/scenario.yaml", "--set", "max_runs=4", cwd=tmp_path)
    assert "#SBATCH" in call(command, "submit", "runs/scenario", "--dry-run", cwd=tmp_path)


@pytest.mark.parametrize("name", ramparils_hpc.__all__)
def test_each_public_name_can_be_imported(name):
    assert getattr(ramparils_hpc, name).__name__ == name
