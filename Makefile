PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo lint test test-images test-wheel soak bench kafka

# One stamp per set of extras, so that `make demo` waits for no test tools.
$(VENV)/.with-%: pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv $(VENV) && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".$(if $(filter-out core,$*),[$*])"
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

test: lint
	$(BIN)/pytest -m "not soak and not images"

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
