PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip install --quiet
OLDEST_TRANSFORMERS = 5.17.0

.PHONY: demo test lint reference

demo: $(VENV)/installed
	$(BIN)/hidec train examples/tickets.csv --output demo-model --overwrite
	$(BIN)/hidec predict demo-model --text "I was billed twice, give me my money back" \
		--text "The vase came in pieces" --text "The app freezes and then quits" --text "Thanks, bye"

test: $(VENV)/installed-dev $(VENV)/oldest/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --oldest-transformers=$(VENV)/oldest

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

reference: $(VENV)/installed
	$(BIN)/python docs/make_reference.py

$(VENV)/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --constraint constraints.txt torch
	$(PIP) --constraint constraints.txt --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(PIP) --constraint constraints.txt --editable ".[dev]"
	touch $@

# The oldest transformers on which a checkpoint runs without the package, with its own dependencies.
$(VENV)/oldest/installed: Makefile | $(VENV)/installed
	$(PIP) --upgrade --no-warn-conflicts --target $(VENV)/oldest transformers==$(OLDEST_TRANSFORMERS)
	touch $@
