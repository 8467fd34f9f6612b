# Each target sets up its own environment. They need Python 3.11 or later, and nothing else.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# With an NVIDIA driver, install the CUDA release that it supports.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Za-z ]*Version: *\([0-9]*\).*/\1/p')
CUDA := $(if $(DRIVER),$(if $(filter 12,$(DRIVER)),cuda12,cuda13),)
COMMA := ,
WITH_CUDA := $(if $(CUDA),$(COMMA)$(CUDA))

.PHONY: demo test lint docs

demo: $(VENV)/demo.installed
	$(BIN)/python examples/edges.py

test: $(VENV)/test.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist worksteal -q

lint: $(VENV)/lint.installed $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/docs.installed
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build --strict

$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[$*$(WITH_CUDA)]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
