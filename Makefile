PYTHON ?= python3
BIN = .venv/bin
READY = .venv/.ready

.PHONY: demo test bench

demo: $(READY)
	$(BIN)/glioseg demo -o demo

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy glioseg
	$(BIN)/pytest

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

$(READY): setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable ".[scanner,export,dev]"
	touch $@
