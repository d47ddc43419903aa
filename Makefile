PYTHON ?= python3
VENV ?= .venv
# The versions that the figures in docs/ were measured with. `make test TORCH="torch torchvision"` takes the newest.
TORCH ?= torch==2.14.1 torchvision==0.29.1
BIN := $(VENV)/bin

.PHONY: demo test lint docs stubs bench

demo: $(VENV)/.demo
	$(BIN)/python examples/digits.py

test: $(VENV)/.test
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 2 $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The manual and the API reference, in build/docs. Any warning fails it, as for a broken link or anchor.
docs: $(VENV)/.docs
	rm -rf build/docs
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m sphinx -q -W --keep-going -c docs . build/docs

# The functions and the forms for one task are made from the classes, so editors and type checkers read them from these files.
stubs: $(VENV)/.test
	$(BIN)/python -m tests.compat.stubs

# lsnms caps numba, and so NumPy, below the versions that everything else is measured with.
bench: $(VENV)/.bench
	$(BIN)/python -m pip install --quiet --no-deps lsnms
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml that has been installed.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(TORCH) --editable ".[$*]"
	touch $@
