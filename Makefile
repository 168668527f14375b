PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow test-gpu lint docs bench

install: .venv/.installed

demo: install
	$(BIN)/asd demo

test: .venv/.developing
	$(BIN)/pytest -q -n 2 -m "not slow and not gpu"

test-slow: .venv/.developing
	$(BIN)/pytest -q -n 2 -m slow

test-gpu: .venv/.developing
	$(BIN)/pytest -q -n 4 -rs -m gpu

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.developing
	$(BIN)/mkdocs build --quiet

bench: .venv/.developing
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/load.py server
	$(BIN)/python benchmarks/ensemble.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/.developing: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@ .venv/.installed
