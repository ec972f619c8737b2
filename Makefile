PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-full cluster lint docs lock

demo: $(VENV)/.installed
	$(BIN)/qdup pipeline --train examples/helpdesk_train.csv --test examples/helpdesk_test.csv --output runs/demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q

# Needs Linux, iproute2, and SeaweedFS and bubblewrap, which micromamba installs. Without root the cluster's tests skip.
test-full: $(VENV)/.installed-dev $(BIN)/weed
	$(BIN)/pytest -q -m full

# Spark, MLflow and S3 on loopback, until Ctrl-C.
cluster: $(VENV)/.installed-dev $(BIN)/weed
	$(BIN)/python -m tests.cluster --memory 4g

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

$(BIN)/weed: | $(VENV)/.installed
	.ci/install-cluster-tools $(VENV)
