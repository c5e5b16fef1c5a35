# Needs Python 3.11 or later, and make. docs/development.md describes the targets.

PYTHON ?= python3
JOBS ?= 5
ARGS ?=
ROUNDS ?= 3
BIN := .venv/bin
VENV := .venv/.installed

.PHONY: test test-slow test-browser lint format bytecode tools demo up bench parity parity-claims test-versions e2e constraints

test: $(VENV)
	$(MAKE) --jobs=2 --no-print-directory lint tools
	$(BIN)/pytest -n $(JOBS) --dist worksteal $(ARGS)

test-slow: tools
	$(BIN)/pytest -n $(JOBS) -m slow $(ARGS)

test-browser: $(VENV)
	$(BIN)/pytest -m slow tests/report/test_in_browser.py $(ARGS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# As an installed package has it, even where Python is told to write none by itself.
bytecode: $(VENV)
	$(BIN)/python -m compileall -q scheduler

tools: bytecode
	$(BIN)/python -m hack.tools

demo: $(VENV)
	$(BIN)/python -m hack.demo

up: $(VENV)
	$(BIN)/python -m hack.demo --keep

bench: bytecode
	$(BIN)/python -m benchmarks $(ARGS)

parity: tools
	$(BIN)/python -m tests.parity $(ARGS)

parity-claims: tools
	$(BIN)/python -m tests.volumes $(ARGS)
	$(BIN)/python -m tests.devices.parity $(ARGS)
	$(BIN)/python -m tests.devices.parity --gates $(ARGS)
	$(BIN)/python -m tests.devices.selector_parity $(ARGS)

test-versions: $(VENV)
	set -e; for version in $$($(BIN)/python -c 'import hack.tools as t; print(*t.KUBERNETES_VERSIONS)'); do \
		echo "Kubernetes $$version"; \
		BERTH_KUBERNETES_VERSION=$$version $(BIN)/pytest tests/scenarios -k core.yaml $(ARGS); \
	done

e2e: $(VENV)
	BERTH_E2E_ROUNDS=$(ROUNDS) $(BIN)/python -m hack.e2e $(ARGS)

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear .run/constraints
	.run/constraints/bin/pip install --quiet --editable '.[dev]'
	.run/constraints/bin/pip freeze --exclude-editable > constraints.txt
	rm -r .run/constraints

$(VENV): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "berth needs Python 3.11 or later; set PYTHON")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

include hack/faults.mk hack/release.mk
