PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv-lowest
USER_EXTRAS := albumentations,molecules,plot,protein,ray
PYTEST_ARGS ?= -n 2 --dist worksteal
# Two processes share the cores. Where a test asks for more threads, idle ones must not spin.
THREADS := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE

.PHONY: demo test test-lowest lint benchmark

demo: .venv/installed
	$(BIN)/python -m examples.demo

test: .venv/installed
	$(THREADS) $(BIN)/python -m pytest -q $(PYTEST_ARGS)

# Two versions of Numba would overwrite each other's cache.
test-lowest: $(LOWEST)/installed
	$(THREADS) NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba \
		$(LOWEST)/bin/python -m pytest -q $(PYTEST_ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python -m benchmarks.speed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,$(USER_EXTRAS)]'
	touch $@

# What users install is held at its lower bounds, and the dev tools are the newest that fit.
# PYTHON must be the oldest that we support, since old releases have no wheels for a new one.
$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip compile pyproject.toml --extra $(USER_EXTRAS) --python $(LOWEST) \
		--resolution lowest-direct --no-deps --no-annotate --no-header > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraints $(LOWEST)/bounds.txt \
		--editable '.[dev,$(USER_EXTRAS)]'
	touch $@
