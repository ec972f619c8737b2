PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-full lint docs lock

demo: $(VENV)/.installed
	$(BIN)/qdup pipeline --train examples/helpdesk_train.csv --test examples/helpdesk_test.csv --output runs/demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q

test-full: $(VENV)/.installed-dev
	$(BIN)/pytest -q -m full

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed
	$(BIN)/qdup features --markdown > docs/features.md
	$(BIN)/qdup settings --markdown > docs/settings.md

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements.lock pyproject.toml

$(VENV)/.installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.lock --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@
