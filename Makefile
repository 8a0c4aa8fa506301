PYTHON ?= python3
TORCH ?= 2.13.0
BIN := .venv/bin
LOWEST := .venv-lowest
PAGES := tests/test_docs.py tests/test_experiments.py

.PHONY: demo test test-slow test-lowest lint docs

demo: .venv/installed
	$(BIN)/activesindy demo

test: .venv/installed
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow" $(addprefix --ignore=,$(PAGES))

test-slow: .venv/installed
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow $(addprefix --ignore=,$(PAGES))

# Every dependency at the lower bound that pyproject.toml states. For torch's own, add TORCH=2.6.
test-lowest: $(LOWEST)/installed
	$(LOWEST)/bin/pytest -q -n 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The code of the pages and the studies behind their figures run here, so `make test` leaves them out.
docs: .venv/installed
	$(BIN)/pytest -q -n 2 --dist worksteal $(PAGES)
	$(BIN)/mkdocs build --strict

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==$(TORCH) --editable ".[dev]"
	touch $@

$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '"[^" ]+>=[0-9.]+' pyproject.toml | sed -e 's/"//; s/>=/==/; /^torch==/d' > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/pip install --quiet torch==$(TORCH) --requirement $(LOWEST)/bounds.txt --editable ".[dev]"
	touch $@
