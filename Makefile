PYTHON ?= python3
BIN := .venv/bin
# The lock file is a constraint, so each target installs only what it needs, at the locked versions.
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint requirements.lock

.PHONY: demo test lint test-mysql-versions test-database-extras test-remedies test-integrations test-outages test-free-threaded test-upstream drills soak test-image benchmarks rules dashboards docs lock

demo: .venv/demo
	@exec $(BIN)/poolwatch demo

test: lint
	$(BIN)/pytest -m "not slow" --numprocesses 4 --dist loadfile --no-loadscope-reorder --durations 10

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-mysql-versions: .venv/dev
	MYSQL_FLAVOURS="mysql-5.7 mysql-8.0 mysql-8.4 mysql-9 mariadb" $(BIN)/pytest -m "not slow" tests/databases/mysql tests/databases/test_contention.py tests/guard tests/remedies

test-database-extras: .venv/dev
	$(BIN)/pytest -m slow tests/databases
	POSTGRESQL_FLAVOUR=postgresql-14 $(BIN)/pytest -m "not slow" tests/databases/postgresql tests/databases/pgbouncer

test-remedies: .venv/dev
	$(BIN)/pytest tests/remedies

test-integrations: .venv/dev
	$(BIN)/pytest -m slow tests/integrations tests/status tests/test_wagtail.py

test-outages: .venv/dev
	$(BIN)/pytest -m slow tests/outages

test-free-threaded: .venv/dev
	$(BIN)/pytest -m slow tests/test_other_pythons.py tests/run

test-upstream: .venv/dev
	$(BIN)/pytest -m slow -s tests/test_upstream.py

drills: .venv/dev
	$(BIN)/python -m tests.drills $(ONLY)

soak: .venv/dev
	$(BIN)/pytest -m slow -s tests/test_soak.py

test-image: .venv/dev
	$(BIN)/pytest -m slow tests/shipping/test_image.py

benchmarks: .venv/dev
	$(BIN)/python -m benchmarks $(ONLY)

# Everything that comes from the table of alerts.
rules dashboards: .venv/dev
	$(BIN)/python -m alert_rules
	$(BIN)/python -m dashboards
	$(BIN)/python -m deploy

docs: .venv/dev
	$(BIN)/python -m tests.docs.metric_reference

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml --output-file requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock uv

.venv/demo: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable ".[demo]"
	@touch $@

.venv/dev: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable ".[demo,postgres]" --group dev
	@touch $@
