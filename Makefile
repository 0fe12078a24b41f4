# Each target builds .venv first if it has to. ARGS reaches the command, as in `make train ARGS="time=1m"`.

PYTHON ?= python$(shell cat .python-version)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: install train test bench lint

install: .venv/installed

.venv/installed: pyproject.toml .python-version
	@$(PYTHON) --version || { echo "detlab needs Python 3.14; name one with PYTHON=PATH."; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

train: install
	$(BIN)/python train.py model=retinanet neck=fpn $(ARGS)

test: install
	$(BIN)/python -m pytest $(ARGS)

bench: install
	$(BIN)/python scripts/benchmark_training.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
