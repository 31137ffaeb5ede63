PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint benchmark pins

demo: $(READY)
	$(BIN)/kgml train --cube example:georgia -o demo/run
	$(BIN)/kgml explain demo/run
	$(BIN)/kgml publish demo/run -o demo/results.ttl

# One thread a process, as the tests already run a process a core.
test: $(READY)
	OMP_NUM_THREADS=1 PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(READY)
	$(BIN)/python -m benchmarks $(JOBS)

# Record the versions now in the environment as the pinned ones.
pins:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev,cluster,dgl]'
	touch $@
