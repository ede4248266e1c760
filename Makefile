PYTHON ?= python$(shell cat .python-version)
BIN = .venv/bin
READY = .venv/.ready

# The tests and benchmarks start many processes, and each would compile our source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench gpu

demo: $(READY)
	$(BIN)/glioseg demo -o demo

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy --num-workers auto glioseg
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

gpu: $(READY)
	GLIOSEG_NEEDS_GPU=1 $(BIN)/pytest tests/test_devices.py
	$(BIN)/python -m benchmarks --only segmenting training --epochs 20 --peer-cases 10

$(READY): setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[scanner,export,dev]"
	$(BIN)/python -c "import glioseg.pipeline.bundle.jobs"  # uv compiles no bytecode
	touch $@
