PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint gate

run: .venv/.installed
	$(BIN)/harness run cases/*.yaml

gate: .venv/.installed
	$(BIN)/harness run cases/*.yaml --device cpu --baseline reports/baselines/cpu.csv

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cuda]'
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cuda,ray,dev]'
	touch .venv/.installed $@
