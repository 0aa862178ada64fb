PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint

demo: $(VENV)/.installed
	rm -rf demo
	$(BIN)/ramparils-hpc example highs demo
	$(BIN)/ramparils-hpc run demo/scenario.yaml --out demo/run
	$(BIN)/ramparils-hpc report demo/run

# Most tests wait on solvers and on Slurm, so several run at once. They start Python thousands of times, which is far
# quicker with bytecode, and some machines are set not to write any.
test: $(VENV)/.installed
	$(BIN)/python -m compileall -q ramparils_hpc
	$(BIN)/pytest -n 3 --dist loadgroup -rs

test-slow: $(VENV)/.installed
	$(BIN)/pytest -n 3 --dist loadgroup -rs -m slow

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: pyproject.toml setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
