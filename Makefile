PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup
QUICK := --quick -rfE -m "not slow and not kafka and not soak and not images"

.PHONY: install demo lint test-quick test test-bounds test-images test-wheel soak bench kafka

# Python compiles just the modules that are used. Compiling all, as they are installed, takes 20 s more.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/.with-test: COMPILE := --compile-bytecode

# One stamp per set of extras, so that `make demo` waits for no test tools.
$(VENV)/.with-%: pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv $(VENV) && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet $(COMPILE) --python $(BIN)/python --editable ".$(if $(filter-out core,$*),[$*])"
	$(BIN)/python -m compileall -q idestream producers consumers stream
	touch $@

install: $(VENV)/.with-test

demo: $(VENV)/.with-core
	$(BIN)/idestream demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests that need no server, no browser and no data set.
test-quick: lint
	$(PYTEST) $(QUICK)

test: lint
	$(PYTEST) --cov -m "not soak and not images"

# numba's cache does not tell checked code from unchecked, so this has a cache of its own.
test-bounds: install
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(abspath .cache/bounds) \
	    $(BIN)/pytest $(QUICK) tests/stream tests/producers/readers/test_plain_lines.py

test-images: install $(VENV)/.with-images
	$(BIN)/pytest -m images tests/stream/classification

test-wheel: $(VENV)/.with-test
	PATH="$(abspath $(BIN)):$$PATH" .ci/wheel

soak: install
	$(BIN)/pytest -m soak -s

bench: install $(VENV)/.with-bench
	$(BIN)/python -m benchmarks

kafka:
	@PORT=$(PORT) exec $(PYTHON) -m tests.broker
