# Each target builds .venv first if it has to. ARGS reaches the command, as in `make train ARGS="time=1m"`.

PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python; do \
	$$p -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: install train test lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(if $(PYTHON),,$(error detlab needs Python 3.11 to 3.13; name one with PYTHON=PATH))
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

train: install
	$(BIN)/python train.py model=retinanet neck=fpn $(ARGS)

test: install
	$(BIN)/python -m pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
