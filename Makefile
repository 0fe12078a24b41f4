# Each target builds .venv first if it has to. ARGS reaches the command, as in `make train ARGS="time=1m"`.

PYTHON ?= python$(shell cat .python-version)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# Most of the tests' time is imports and tracing, which use one core, so each core gets a process.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist loadfile

.PHONY: install train test test-slow bench lint

install: .venv/installed

.venv/installed: pyproject.toml .python-version
	@$(PYTHON) --version || { echo "detlab needs Python 3.14; name one with PYTHON=PATH."; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

train: install
	$(BIN)/python train.py model=retinanet neck=fpn $(ARGS)

test: install
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: install
	$(PYTEST) -m slow $(ARGS)

bench: install
	$(BIN)/python scripts/benchmark_training.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
