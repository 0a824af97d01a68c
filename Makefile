PYTHON ?= python3
BIN := .venv/bin

.PHONY: build lint test demo

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# A stale extension shadows its edited source, so everything below builds first.
build: .venv/installed
	$(BIN)/python setup.py --quiet build_ext --inplace

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest --numprocesses auto

demo: build
	$(BIN)/python examples/demo.py

include bench.mk
include test-all.mk
include packaging.mk
include fuzz.mk
