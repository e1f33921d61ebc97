# `make annotate detect translate` runs the pipeline; `make help` lists targets and variables.
# This file sets up the checkout's environment. The stages are in pipelines/.

ROOT := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
PYTHON_VERSION := $(shell cat $(ROOT)/.python-version)
PYTHON ?= $(if $(shell command -v python$(PYTHON_VERSION)),python$(PYTHON_VERSION),python3)
VENV := $(ROOT)/.venv
BIN := $(ROOT)/bin/
INSTALLED := $(VENV)/installed-$(PYTHON_VERSION)
IS_INSTALL_PENDING := $(if $(MAKE_RESTARTS),,$(if $(INSTALLED),\
  $(shell [ -e $(INSTALLED) ] && [ ! $(ROOT)/setup.cfg -nt $(INSTALLED) ] || echo yes)))
IS_INSTALL_PENDING := $(strip $(IS_INSTALL_PENDING))

include $(ROOT)/pipelines/main.mk

.PHONY: install test test-quick reference lint bench
install: $(INSTALLED)

# Succeeds if the interpreter $1 runs, and is PYTHON_VERSION or later.
check_python = $1 -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(PYTHON_VERSION)".split("."))))' 2>/dev/null

# An environment of an older Python is replaced, but only once PYTHON is known to be valid.
create_venv = $(call check_python,$(VENV)/bin/python) && exit; \
	$(call check_python,$(PYTHON)) || { \
	  echo "dptools needs Python $(PYTHON_VERSION) or later, but PYTHON=$(PYTHON) gives: $$($(PYTHON) --version 2>&1)." \
	    "Install it, and run make again with PYTHON=/path/to/python$(PYTHON_VERSION)." >&2; exit 1; }; \
	echo "Creating $(VENV) with $$($(PYTHON) --version)." >&2; \
	$(PYTHON) -m venv --clear $(VENV)

$(INSTALLED): $(ROOT)/setup.cfg
	@$(create_venv)
	$(VENV)/bin/python -m pip install --quiet -e '$(ROOT)[dev]'
	$(VENV)/bin/dp-compile
	touch $@

# One thread for each of the two workers, unless OMP_NUM_THREADS is set.
test: $(INSTALLED)
	cd $(ROOT) && OMP_NUM_THREADS=$(or $(OMP_NUM_THREADS),1) .venv/bin/python -m pytest -q -n 2 --dist loadfile $(PYTEST_OPTIONS)

test-quick: PYTEST_OPTIONS += -m 'not integration'
test-quick: test

# BENCH takes the texts and options of benchmarks/run.py.
bench: $(prepare.files) $(annotate.files) $(detect.files) $(translate.files)
	@$(VENV)/bin/python $(ROOT)/benchmarks/run.py $(WORK) $(BENCH)

lint: $(INSTALLED)
	cd $(ROOT) && .venv/bin/ruff check . && .venv/bin/ruff format --check . && .venv/bin/mypy \
	  && .venv/bin/lint-imports --no-cache

reference: $(INSTALLED)
	$(VENV)/bin/python $(ROOT)/docs/generate_reference.py > $(ROOT)/docs/reference.md
