PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist loadfile
DENO := DENO_NO_UPDATE_CHECK=1 $(BIN)/deno

.PHONY: run quick test lint bench browser

# For example: make run ARGS="--port 8600 --device cpu"
run: .venv/installed
	$(BIN)/python -m bertlab.cli $(ARGS)

# With no network and no cached model, so that a test which needs one fails here until it is marked.
quick: lint
	HF_HUB_OFFLINE=1 HF_HUB_CACHE=.venv/no-models $(PYTEST) -m "not download" --ignore tests/browser $(ARGS)

test: lint browser
	$(PYTEST) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m tests.check_scripts
	$(DENO) fmt --check
	$(BIN)/mypy

bench: browser
	$(BIN)/python -m benchmarks $(ARGS)

browser: .venv/installed-dev
	sh tests/install_programs.sh $(BIN)/python

.venv/installed: requirements.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("bertlab needs Python 3.11 to 3.14. Name one: make run PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/python -m pip install -r requirements-dev.txt
	touch $@
