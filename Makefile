PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
PYTEST := $(BIN)/pytest --quiet --dist worksteal --numprocesses auto --maxprocesses 8
BUILT_FROM := pyproject.toml constraints.txt $(wildcard src/oplearn/nn/compiled/*.[ch])

# Few of the installed modules are ever imported. Python compiles those at first use, and keeps them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint pytest bench bench-gpu docs format

demo: .venv/installed
	$(BIN)/oplearn fit darcy

test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.step
	$(BIN)/python -m benchmarks.time_to_accuracy
	$(BIN)/python -m benchmarks.transforms
	$(BIN)/python -m benchmarks.prediction
	$(BIN)/python -m benchmarks.scalar_inputs
	$(BIN)/python -m benchmarks.ensembles
	$(BIN)/python -m benchmarks.transformer

bench-gpu: .venv/installed-bench
	$(BIN)/python -m benchmarks.step --device cuda
	$(BIN)/python -m benchmarks.precision --device cuda

docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILT_FROM) | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-%: $(BUILT_FROM) | $(BIN)/pip
	$(INSTALL) --editable ".[$*]"
	touch $@ .venv/installed
