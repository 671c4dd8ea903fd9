PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
DATA ?= ../shared/data

KERNEL = calibqr/models/kernel
BIN = $(VENV)/bin
# Python compiles the few modules that are used, when they are first imported.
INSTALL = pip install --quiet --disable-pip-version-check --no-compile
# Named after the pin, so that another TORCH installs again.
PACKAGE = $(VENV)/ready-$(shell echo '$(TORCH)' | cksum | cut -d' ' -f1)
READY = $(PACKAGE)-tools
OLDEST = $(VENV)-oldest

.PHONY: always environments kernel demo test lint sanitize wheel wheels platforms docs accuracy scale gpu clear diagnostics pareto guarantees effects tails censoring groups monotone robustness robustness-quick heuristics

demo: $(PACKAGE)
	$(BIN)/python -m calibqr.demo

test: $(READY)
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --quiet

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

sanitize: $(READY)
	$(BIN)/python .ci/sanitize.py

wheel: $(READY) $(OLDEST)/ready
	bash .ci/check-wheel $(BIN)/python $(OLDEST)/bin

wheels: $(READY)
	rm -rf dist
	$(BIN)/python -m build --no-isolation --sdist
	for platform in $$($(BIN)/python $(KERNEL)/build.py --platforms); do \
	  CALIBQR_PLATFORM=$$platform $(BIN)/python -m build --no-isolation --wheel || exit; \
	done

platforms: wheels $(OLDEST)/ready
	bash .ci/check-platforms $(OLDEST)

docs: $(READY)
	$(BIN)/python -m vignettes.build
	$(BIN)/python -m vignettes.screenshot

accuracy scale tails censoring groups robustness: $(READY)-peers
	$(BIN)/python -m reports.$@.run --data $(DATA)

robustness-quick: $(READY)-peers
	$(BIN)/python -m reports.robustness.run --quick

heuristics: $(READY)-peers
	$(BIN)/python -m reports.robustness.heuristics --data $(DATA)

monotone: $(READY)-peers
	$(BIN)/python -m reports.effects.monotone --data $(DATA)

pareto: $(READY)
	$(BIN)/python -m reports.pareto.run --data $(DATA)
	$(BIN)/python -m reports.pareto.full_size --data $(DATA)

gpu clear diagnostics guarantees: $(READY)
	$(BIN)/python -m reports.$@.run --data $(DATA)

effects: $(READY)
	$(BIN)/python -m reports.effects.run --data $(DATA)
	$(BIN)/python -m reports.effects.averages

kernel: $(READY)
	$(BIN)/python $(KERNEL)/build.py

environments: $(READY) $(OLDEST)/ready

# Installing compiles the kernel, so it is done again if that has changed or is missing.
$(PACKAGE): pyproject.toml $(KERNEL)/build.py $(wildcard $(KERNEL)/*.[ch]) $(if $(wildcard $(KERNEL)/*.so),,always)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/$(INSTALL) '$(TORCH)' --editable .
	rm -f $(VENV)/ready-*
	touch $@

$(READY): $(PACKAGE)
	$(BIN)/$(INSTALL) '$(TORCH)' --editable '.[dev]'
	touch $@

# The oldest dependencies allowed, without torch. A later pyarrow may need numpy 2.
$(OLDEST)/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	sed -n '/^dependencies/,/^]/{/"torch/d; s/ *"\(.*\)>=\(.*\)",/\1==\2/p}' $< >$(OLDEST)/pins
	$(OLDEST)/bin/$(INSTALL) --requirement $(OLDEST)/pins pytest polars 'pyarrow<19'
	touch $@

$(READY)-peers: $(READY)
	$(BIN)/$(INSTALL) '$(TORCH)' --editable '.[benchmark]'
	touch $@
