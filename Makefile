# Needs only Python 3.11 or later. Everything else is installed into $(VENV) on first use.

VENV ?= .venv
CONFIG ?= ppo_cartpole
# The first of these that is new enough is used; choose with `make PYTHON=/path/to/python`.
PYTHON ?= python3.11 python3.12 python3.13 python3.14 python3 python

BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --constraints constraints.txt --compile-bytecode
PYTEST := $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

.PHONY: help train test lint format install constraints

help: ## List these targets.
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

train: $(VENV)/.package ## Train CartPole, or another: make train CONFIG=ppo_acrobot ARGS="--seed 1"
	$(BIN)/drivetrain train $(CONFIG) $(ARGS)

# TensorFlow never frees what it has compiled, so the agents' tests get processes of their own.
test: $(VENV)/.dev ## Run the tests, or some: make test ARGS=tests/drivers
ifdef ARGS
	$(PYTEST) $(ARGS)
else
	$(PYTEST) tests/agents; agents=$$?; $(PYTEST) --ignore=tests/agents && exit $$agents
endif

# mypy takes the package's name from its folder's, so it is shown the checkout through a link.
lint: $(VENV)/.dev ## Check style, types and the layering of folders.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mypy="$$(cd $(BIN) && pwd)/mypy" && link="$$(mktemp -d)" && trap 'rm -r "$$link"' EXIT && \
		ln -s "$(CURDIR)" "$$link/drivetrain" && cd "$$link" && \
		"$$mypy" --config-file drivetrain/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" drivetrain
	$(BIN)/pytest --quiet --noconftest tests/layering_test.py

format: $(VENV)/.dev ## Sort imports and format the code.
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

install: $(VENV)/.dev ## Set up the virtual environment and run nothing.

# h5py stays free: TensorFlow's wheels ask for different versions of it on different Pythons.
constraints: $(BIN)/uv ## Pin new dependencies; ARGS=--upgrade moves the existing pins too.
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--no-emit-package h5py --quiet --no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/uv:
	@for python in $(PYTHON); do \
		if "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
			echo "$$python -m venv $(VENV)"; exec "$$python" -m venv $(VENV); \
		fi; \
	done; \
	echo "Drivetrain needs Python 3.11 or later, and found none among: $(PYTHON)." >&2; \
	echo "Install one, or name yours: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; \
	exit 1
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'uv>=0.8'

$(VENV)/.package: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable . --group dev
	@# MOOG pins old releases of NumPy and Gym, but runs on ours.
	$(INSTALL) --no-deps moog-games==1.7
	@touch $(VENV)/.package $@
