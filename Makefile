PYTHON ?= python3
VENV ?= .venv
# The versions that the figures in docs/ were measured with. `make test TORCH="torch torchvision"` takes the newest.
TORCH ?= torch==2.14.1 torchvision==0.29.1
BIN := $(VENV)/bin
CPP := $(shell find torchmetrics_lite -name '*.cpp' -o -name '*.h')
LOOPS := torchmetrics_lite/kernels/_loops.abi3.so

.PHONY: demo test definitions sanitize lint docs stubs bench

demo: $(VENV)/.demo $(LOOPS)
	$(BIN)/python examples/digits.py

test: $(VENV)/.test $(LOOPS)
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 2 $(ARGS)

# The laws with no compiled loop, as an install with no compiler runs.
definitions: $(VENV)/.test
	TORCHMETRICS_LITE_BACKEND=torch $(BIN)/python -m pytest -q tests/laws/test_laws.py tests/laws/test_whole.py -k "not test_10"

# The loops' tests and fuzzers, on a copy that is built with AddressSanitizer and UBSan. It needs gcc on Linux.
SANITIZERS := -O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -fno-wrapv
sanitize: $(VENV)/.test
	CFLAGS="$(SANITIZERS)" CXXFLAGS="$(SANITIZERS)" $(BIN)/python setup.py -q build -t build/sanitized-objects --build-lib build/sanitized
	cp -r tests pyproject.toml build/sanitized
	cd build/sanitized && LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
		$(abspath $(BIN))/python -m pytest -q --capture=sys tests/kernels $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	$(CXX) -std=c++17 -fsyntax-only -Wall -Wextra -Wshadow -Werror -DPy_LIMITED_API=0x030A0000 -Itorchmetrics_lite/kernels \
		-isystem "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')" $(filter %.cpp,$(CPP))

# The manual and the API reference, in build/docs. Any warning fails it, as for a broken link or anchor.
docs: $(VENV)/.test
	rm -rf build/docs
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m sphinx -q -W --keep-going -c docs . build/docs

# The functions and the forms for one task are made from the classes, so editors and type checkers read them from these files.
stubs: $(VENV)/.test
	$(BIN)/python -m tests.compat.stubs

# lsnms caps numba, and so NumPy, below the versions that everything else is measured with.
bench: $(VENV)/.bench $(LOOPS)
	$(BIN)/python -m pip install --quiet --no-deps lsnms
	$(BIN)/python -m benchmarks $(ARGS)

# An install builds the loops, and this builds them again after a change.
$(LOOPS): $(CPP) setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --editable .

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml that has been installed.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(TORCH) --editable ".[$*]"
	touch $@
