# Needs only Python 3.11 or later and make. Everything is installed in .venv.
# To use an environment of your own, name its folder of programs: make test BIN=~/env/bin
PYTHON ?= python3
VENV := .venv
BIN ?= $(VENV)/bin
PINS := --constraint tests/constraints.txt
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS)
needs = $(if $(filter $(VENV)/bin,$(BIN)),$(VENV)/has-$(1))

# The papers' engines are tested only with torch, which on Linux usually brings several GB of CUDA.
# TORCH=auto installs it if pip offers a build without CUDA. TORCH=yes and TORCH=no decide for themselves.
TORCH ?= auto

# How many test files run at once: more than the cores, since many tests wait. JOBS=0 runs them in one process.
JOBS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

FOLDERS := capture core footage formats reconstruct server store train transport
TREE ?= build/lint

# A colon names a part, as in BENCHMARKS=rendering:empty. With OTHER, another install's folder of programs,
# the scripts that are COMPARED measure that too. To save time, a whole run compares only the parts with goals.
COMPARED := commands capture ingest rendering reconstruction hard_scenes
ifndef BENCHMARKS
UNCOMPARED := capture:events ingest:one:still:large rendering:busy reconstruction:large
BENCHMARKS := commands capture:real:storm:road ingest:busy rendering:empty:many:memory reconstruction:scenes:vtest \
	$(UNCOMPARED) readers export playback archive live episodes:night thrift rig
endif

.PHONY: demo test faults bench bench-quality gpu-check check-in-venv gpu-extra docs lint format torch clean

demo: $(call needs,server)
	$(BIN)/evreel demo --once

test: $(call needs,test) $(if $(call needs,test),torch)
	$(BIN)/python -m pytest --numprocesses=$(JOBS) --maxprocesses=8 $(ARGS)

faults: $(call needs,test)
	$(BIN)/python tests/fault_run.py $(ARGS)

# docs/performance.md says what each needs. One that fails, or is skipped (status 77), does not stop the rest.
bench: $(call needs,test) $(if $(call needs,test),torch)
	@$(BIN)/python -m compileall -q app $(FOLDERS)
	@skipped=; failed=; first=$$(date +%s); $(foreach each,$(BENCHMARKS),$(call measure,$(each)) $(call compare,$(each))) \
	echo; echo "$$(($$(date +%s) - first)) s in all. Skipped, or partly:$${skipped:- none}. Failed:$${failed:- none}."; \
	test -z "$$failed"

# Pictures, bytes and episodes, none of which needs a quiet machine.
bench-quality: BENCHMARKS = fusion hard_scenes thrift:curves:--quality=5 thrift:quiet episodes:find rig:quality
bench-quality: bench

script = $(firstword $(subst :, ,$(1)))
compare = $(if $(and $(OTHER),$(filter $(call script,$(filter-out $(UNCOMPARED),$(1))),$(COMPARED))),$(call measure,$(1),$(OTHER)))
measure = echo; echo "== $(1) $(2)"; began=$$(date +%s); \
	BENCH_BIN=$(2) $(BIN)/python benchmarks/$(call script,$(1)).py $(wordlist 2,9,$(subst :, ,$(1))); \
	case $$? in 0) ;; 77) skipped="$$skipped $(1)";; *) failed="$$failed $(1)";; esac; \
	echo "It took $$(($$(date +%s) - began)) s.";

# The two builds of ONNX Runtime overwrite each other, so this installs the GPU's apart, and with no pins.
gpu-check:
	@$(MAKE) --no-print-directory VENV=build/gpu PINS= check-in-venv

check-in-venv: $(call needs,gpu)
	$(BIN)/python benchmarks/gpu/check.py $(ARGS)

gpu-extra: $(call needs,test)
	$(BIN)/python tests/gpu_extra.py

docs: $(call needs,server)
	$(BIN)/python docs/write_commands.py

# mypy and import-linter read files, not pyproject.toml's map of folders, so they get a tree of links.
lint: $(call needs,lint) $(if $(call needs,lint),torch)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@rm -rf $(TREE) && mkdir -p $(TREE)/evreel && ln -s "$(CURDIR)"/app/* $(FOLDERS:%="$(CURDIR)"/%) $(TREE)/evreel
	MYPYPATH=$(TREE) $(BIN)/mypy --package evreel
	PYTHONPATH=$(TREE) $(BIN)/lint-imports --no-cache

format: $(call needs,lint)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

torch: $(VENV)/has-test
	@if [ $(TORCH) = yes ] || { [ $(TORCH) = auto ] && $(BIN)/python tests/support/torch_is_small.py; }; \
	then $(MAKE) --no-print-directory $(VENV)/has-diffusion; \
	else echo "Not installing torch, so the tests that need it may skip. To install it: make test TORCH=yes"; fi

$(VENV)/has-%: pyproject.toml tests/constraints.txt | $(VENV)/pyvenv.cfg
	$(PIP) --editable '.[$*]'
	@touch $@

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "evreel needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || { rm -rf $(VENV); exit 1; }

clean:
	rm -rf $(VENV) build dist *.egg-info
