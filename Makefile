# Each target sets up its own environment. They need Python 3.11 or later, and nothing else.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# With an NVIDIA driver, install CUDA 13, unless the driver or a GPU (before 7.5) is too old for it.
DRIVER := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Za-z ]*Version: *\([0-9]*\).*/\1/p')
CAPABILITIES := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null)
TOO_OLD := $(filter 10 11 12,$(DRIVER)) $(filter 3.% 5.% 6.% 7.0 7.2,$(CAPABILITIES))
CUDA := $(if $(DRIVER),$(if $(strip $(TOO_OLD)),cuda12,cuda13),)
COMMA := ,
WITH_CUDA := $(if $(CUDA),$(COMMA)$(CUDA))

.PHONY: demo test test-platforms lint docs

demo: $(VENV)/demo.installed
	$(BIN)/python examples/rivers.py
	$(BIN)/fuseray run examples/rivers.py
	$(BIN)/python examples/edges.py

test: $(VENV)/test.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist worksteal -q $(TESTS)

# This one needs x86-64 Debian, and installs packages with apt-get. ON names some of the platforms.
test-platforms: $(VENV)/platforms.installed
	$(BIN)/python .ci/platforms.py $(ON)

lint: $(VENV)/lint.installed $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/docs.installed
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build --strict

$(VENV)/%.installed: pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) -e '.[$*$(WITH_CUDA)]'
	touch $@

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
