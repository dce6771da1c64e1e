PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-stack lint docs up bench soak fuzz

run: .venv/installed
	$(BIN)/otel-pi serve

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --ignore tests/stack

test-stack: .venv/installed-dev
	tests/stack/programs.sh
	$(BIN)/pytest -q tests/stack

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/python -m scripts.reference

up: .venv/installed
	$(BIN)/python scripts/stack_up.py

bench: .venv/installed-dev
	tests/stack/programs.sh peers servers
	$(BIN)/python -m bench $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
